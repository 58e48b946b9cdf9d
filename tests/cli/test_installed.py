"""What `cmake --install` leaves must work with no checkout, wherever it is moved."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BIN, GPT2, ROOT, assert_refused

CMAKE = os.environ.get("TOKENDRAW_CMAKE", "cmake")
LLAMA = Path(os.environ.get("TOKENDRAW_LLAMA_PREFIX", ROOT / ".cache/llama-cpp"))

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ldd and exec are for Linux")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([CMAKE, "--install", BIN.parent, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved here")


def run(prefix, *arguments, **variables):
    command = [prefix / "bin/tokendraw", *map(str, arguments)]
    environment = {"PATH": os.defpath, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_nothing_is_loaded_from_the_checkout(prefix):
    programs = [prefix / "bin/tokendraw", *prefix.rglob("libtokendraw*.so")]
    assert "libtokendraw-dropin.so" in [path.name for path in programs]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    assert "not found" not in listing
    checkout = [path.resolve() for path in (ROOT, ROOT / ".env", ROOT / ".cache")]
    for library in re.findall(r"=> (.+) \(", listing):
        assert not any(Path(library).resolve().is_relative_to(path) for path in checkout), library


def test_it_generates_from_the_users_cache(prefix, tmp_path):
    models = tmp_path / ".cache/tokendraw/models"
    models.mkdir(parents=True)
    (models / "owner--name.gguf").symlink_to(GPT2)
    flags = ["-hf", "owner/name", "-p", "The United States of", "-n", 1, "--temp", 0, "-t", 1]
    assert run(prefix, "generate", *flags, HOME=tmp_path).stdout == " America\n"


def test_a_python_that_cannot_download_is_told_what_it_needs(prefix, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python3"
    for choice in {"TOKENDRAW_PYTHON": python}, {"PATH": python.parent}:
        result = run(prefix, "generate", "-hf", "owner/name", HOME=tmp_path, **choice)
        assert_refused(result, f"{python} needs huggingface_hub")


def test_exec_finds_the_drop_in(prefix):
    result = run(prefix, "exec", "--", LLAMA / "bin/llama-server", "--version")
    assert result.returncode == 0, result.stderr
    assert "tokendraw: serving" in result.stderr
