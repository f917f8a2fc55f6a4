"""The `wavesmith` command: the same command line as the Rust binary's."""

import signal
import sys
from pathlib import Path

from wavesmith import _native


def main() -> int:
    # Python would hold an interrupt back until the command has finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The name of a link selects StinkyTofu's command line. Under `python -m`, the name is this file's.
    program = "wavesmith" if Path(sys.argv[0]).stem == "__main__" else sys.argv[0]
    return _native.run_command([program, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
