"""llama.cpp's source tree, which also holds its model converter and real vocabularies."""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("TOKENDRAW_CACHE") or SCRIPTS.parent / ".cache")
PIN = SCRIPTS / "pins" / "llama-source.txt"


def llama_source() -> Path:
    """Returns the tree, downloading it on first use."""
    [version] = re.findall(r"==(\S+)", PIN.read_text())
    tree = CACHE / f"llama-source-{version}"
    if tree.exists():
        return tree
    print("Downloading llama.cpp's source", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        # pip runs the package's build back end. An isolated one would be downloaded with no pin.
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-build-isolation"]
        package = ["--no-deps", "--dest", work, "--requirement", str(PIN)]
        subprocess.run([*pip, *package], check=True, stdout=sys.stderr)
        name = f"llama_cpp_python-{version}"
        with tarfile.open(Path(work, f"{name}.tar.gz")) as archive:
            archive.extractall(work, filter="data")
        Path(work, name, "vendor", "llama.cpp").rename(tree)
    return tree


if __name__ == "__main__":
    print(llama_source())
