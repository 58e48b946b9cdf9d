"""The wheel's `tokendraw`: replaces this process with the compiled command."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    folder = Path(__file__).parent / "tokendraw" / "bin"
    if (note := folder / "absent.txt").exists():
        cause = " ".join(note.read_text().split())
        print(f"tokendraw: this wheel was built without the command. {cause}", file=sys.stderr)
        sys.exit(2)
    # Python ignores these, and the command and the programs that it starts would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(folder / "tokendraw", sys.argv)
