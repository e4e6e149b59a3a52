"""The program. Scipion's Python installs it too, and is told where to go."""

import os
import sys

from simplerobust import __version__


def main() -> None:
    if sys.version_info < (3, 15):
        sys.exit(
            "Error: the command line needs Python 3.15, and this is Scipion's. After `scipion3 installb simplerobust` "
            f"it is software/em/simplerobust-{__version__}/bin/simplerobust."
        )
    # Jobs run their own threads. Said before NumPy loads, this also spares BLAS starting its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from simplerobust.cli.program import start

    start(sys.argv[1:])


if __name__ == "__main__":
    main()
