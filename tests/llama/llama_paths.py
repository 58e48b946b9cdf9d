"""What CTest tells these tests."""

import os
import subprocess
from pathlib import Path

TOKENDRAW = Path(os.environ["TOKENDRAW"])
MODEL = Path(os.environ["TOKENDRAW_MODEL"])
PREFIX = Path(os.environ["LLAMA_PREFIX"])


def tokendraw(*arguments, program=TOKENDRAW):
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
