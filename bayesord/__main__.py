from bayesord.cli import run

run()
