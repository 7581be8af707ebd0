"""Speed against peers, as one table. Name benchmarks to run only those."""

import sys

from common import show
from speed import em, files, posterior

BENCHMARKS = [
    em.paper,
    em.iteration,
    em.em,
    posterior.gradient,
    posterior.sampling,
    posterior.start_up,
    files.small_file,
    files.large_files,
]

if __name__ == "__main__":
    chosen = [run for run in BENCHMARKS if run.__name__ in sys.argv[1:] or len(sys.argv) == 1]
    show("Speed", [row for run in chosen for row in run()], 4)
