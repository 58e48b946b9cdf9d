import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/transformers.md",
        "docs/head.md",
        "docs/training.md",
        "docs/watermark.md",
    ],
)
def test_the_examples_run(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    # Those engines are not installed here.
    for block in (block for block in blocks if not re.search("llama_cpp|vllm", block)):
        exec(block, names)
    assert capsys.readouterr().out.strip()


def test_the_stub_describes_the_extension(tmp_path):
    generator = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "tokendraw._core"]
    subprocess.run([*generator, "-o", tmp_path / "made.pyi"], check=True)

    def outline(path):
        found = re.findall(r"^class (\w+)|^ +def (\w+)|^([A-Z_]+):", path.read_text(), re.MULTILINE)
        return set(map("".join, found)) - {"Error"}

    assert outline(tmp_path / "made.pyi") == outline(ROOT / "python/tokendraw/_core.pyi")
