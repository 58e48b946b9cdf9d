import subprocess

from conftest import BIN, ROOT


def test_the_example_is_the_one_in_the_readme():
    source = (ROOT / "examples/quick_start.cpp").read_text()
    assert f"```cpp\n{source}```" in (ROOT / "README.md").read_text()


def test_the_example_prints_its_tokens():
    output = subprocess.check_output([BIN / "example-quick-start"], text=True)
    assert output == (ROOT / "examples/quick_start.out").read_text()
