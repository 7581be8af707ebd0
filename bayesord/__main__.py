import sys

from bayesord.cli import main

sys.exit(main())
