"""check_wheel.py [LLAMA_SERVER...]: tries the installed wheel, whose command is on the path."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tokendraw


def run(*arguments, status=0):
    result = subprocess.run(["tokendraw", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result


def check_package():
    assert tokendraw.Sampler(3, top_k=1).sample([0.0, 2.0, 1.0]) == 1
    package = Path(tokendraw.__file__).parent.resolve()
    assert (package / "py.typed").exists()
    assert (package / "_core.pyi").exists()
    if sys.platform == "linux":
        loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
        outside = [path for path in loaded if "hwy" in path and Path(path).parent != package]
        assert not outside, outside


def check_command(folder):
    np.save(folder / "logits.npy", np.float32([0, 2, 1]))
    (folder / "request.json").write_text('{"top_k": 1}')
    case = [folder / "logits.npy", "--request", folder / "request.json", "--json"]
    assert json.loads(run("sample", *case).stdout)["token"] == 1
    assert json.loads(run("explain", *case).stdout)["stages"][-1]["n_kept"] == 1
    assert json.loads(run("bench", *case, "--seconds", "0").stdout)["llama_cpp_us"] is None
    assert json.loads(run("plan", "--n-vocab", "3", "--json").stdout)["total_bytes"] > 0
    assert "needs llama.cpp" in run("generate", "-p", "Hi", status=2).stderr
    assert "needs llama.cpp" in run("sample", *case, "-m", "a.gguf", status=2).stderr


def check_exec(servers):
    assert "does not link libllama" in run("exec", "--", "true").stderr
    for server in servers:
        assert "tokendraw: serving" in run("exec", "--", server, "--version").stderr


if __name__ == "__main__":
    check_package()
    with tempfile.TemporaryDirectory() as scratch:
        check_command(Path(scratch))
    if sys.platform == "linux":
        check_exec(sys.argv[1:])
    print("The wheel works in a clean environment.")
