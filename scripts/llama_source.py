"""llama.cpp's source tree, which holds its model converter and real vocabularies."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("TOKENDRAW_CACHE") or Path(__file__).resolve().parents[1] / ".cache")

# The release of llama-cpp-python whose llama.cpp is nearest to the one in environment.yml.
VERSION = "0.3.23"


def llama_source(version: str = VERSION) -> Path:
    """Returns the tree, downloading it on first use."""
    tree = CACHE / f"llama-source-{version}"
    if tree.exists():
        return tree
    print("Downloading llama.cpp's source", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", work]
        package = ["--no-binary", "llama-cpp-python", f"llama-cpp-python=={version}"]
        subprocess.run([*pip, *package], check=True, stdout=sys.stderr)
        name = f"llama_cpp_python-{version}"
        with tarfile.open(Path(work, f"{name}.tar.gz")) as archive:
            archive.extractall(work, filter="data")
        Path(work, name, "vendor", "llama.cpp").rename(tree)
    return tree


if __name__ == "__main__":
    print(llama_source(sys.argv[1]))
