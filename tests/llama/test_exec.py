"""`tokendraw exec`: what it passes on, and which libraries it refuses."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llama_paths import PREFIX, TOKENDRAW, tokendraw

DROPIN = TOKENDRAW.parents[1] / "lib/libtokendraw-dropin.so"
FAKE_LIBLLAMA = Path(__file__).with_name("fake_libllama.c")
NEWEST = {"GRAPHS": 1, "COPY": 1, "PENALTIES": 1, "DRY": 0, "SHIFT": 0}
# Exits with 42 if tokendraw made the sampler, and with 43 if libllama did.
PROGRAM = """
#include <string.h>
void* llama_sampler_init_penalties(int, int, float, float, float);
const char* llama_sampler_name(void*);
int main(void) {
  void* sampler = llama_sampler_init_penalties(PENALTIES != 1, PENALTIES == 1, 2, 0, 0);
  return strcmp(llama_sampler_name(sampler), "tokendraw:penalties") == 0 ? 42 : 43;
}
"""


def output_of(*command):
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def build_fake(folder, **changes):
    (folder / "main.c").write_text(PROGRAM)
    macros = [f"-D{name}={value}" for name, value in (NEWEST | changes).items()]
    for arguments in (
        ["-shared", "-fPIC", FAKE_LIBLLAMA, "-o", "libllama.so"],
        ["main.c", "-L.", "-lllama", f"-Wl,-rpath,{folder}", "-o", "main"],
    ):
        subprocess.run(["cc", *macros, *arguments], cwd=folder, check=True)
    return folder / "main"


@pytest.mark.parametrize(("copy", "penalties", "dry"), list(itertools.product((0, 1), repeat=3)))
def test_each_known_change_to_the_interface_is_served(tmp_path, copy, penalties, dry):
    program = build_fake(tmp_path, COPY=copy, PENALTIES=penalties, DRY=dry)
    assert tokendraw("exec", "--", program).returncode == 42


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"GRAPHS": 0}, "it has no llama_set_sampler"),
        ({"SHIFT": 1}, "its llama_sampler_i "),
        ({"PENALTIES": 2}, "its llama_sampler_init_penalties "),
        ({"DRY": 2}, "its llama_sampler_init_dry "),
    ],
)
def test_an_unknown_interface_is_refused(tmp_path, change, reason):
    result = tokendraw("exec", "--", build_fake(tmp_path, **change))
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert f"{tmp_path}/libllama.so: {reason}" in result.stderr


def test_a_wrapper_script_hands_the_drop_in_on(tmp_path):
    assert tokendraw("exec", "--", "sh", "-c", '"$0"; exit', build_fake(tmp_path)).returncode == 42


def test_arguments_arrive_as_they_were_typed():
    words = [
        "",
        "[a,b]",
        "--help",
        "--",
        "-h",
        "sample",
        "a b",
        "--x=1",
        "++",
        "--version",
        "--request",
        "$HOME",
    ]
    result = tokendraw("exec", "--", "printf", "%s\\n", *words)
    assert result.stdout.splitlines() == words


def test_a_program_without_libllama_runs_with_one_warning():
    result = tokendraw("exec", "--", "sh", "-c", "env true; exit 7")
    assert result.returncode == 7
    assert result.stderr.count("does not link libllama") == 1


@pytest.mark.parametrize("folder", ["lib", "lib/tokendraw"])
def test_it_finds_the_drop_in_beside_itself_on_a_path_with_a_space(tmp_path, folder):
    moved = tmp_path / "my build"
    for name in ("bin", folder):
        (moved / name).mkdir(parents=True)
    program = shutil.copy(TOKENDRAW, moved / "bin")
    assert f"{moved}/lib/tokendraw" in tokendraw("exec", "--", "true", program=program).stderr
    shutil.copy(DROPIN, moved / folder)
    assert "does not link libllama" in tokendraw("exec", "--", "true", program=program).stderr


def test_the_drop_in_links_no_llama_cpp():
    needed = re.findall(r"Shared library: \[(.*)\]", output_of("readelf", "-d", DROPIN))
    assert "libc.so.6" in needed
    assert not [name for name in needed if name.startswith(("libllama", "libggml"))]


def test_a_missing_program_is_named():
    assert tokendraw("exec").returncode == 2
    result = tokendraw("exec", "--", "no-such-program")
    assert result.returncode == 2
    assert "no-such-program" in result.stderr


OPENS_LIBLLAMA = """
import ctypes, sys
llama = ctypes.CDLL(sys.argv[1], mode=getattr(ctypes, sys.argv[2]))
# Global names are looked up as a linked program's are, and so they lead to the drop-in.
names = ctypes.CDLL(None) if sys.argv[2] == "RTLD_GLOBAL" else llama
def call(name, result, *arguments):
    function = getattr(names, "llama_sampler_" + name)
    function.restype = result
    return function(*arguments)
class Sampler(ctypes.c_void_p): pass
chain = call("chain_init", Sampler, 1)
call("chain_add", None, chain, call("init_dist", Sampler, 9))
clone = call("clone", Sampler, chain)
print(call("get_seed", ctypes.c_int, clone))
print(call("name", ctypes.c_char_p, call("chain_get", Sampler, clone, 0)).decode())
"""


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("parent", [[], ["sh", "-c", '"$@"; exit', "sh"]], ids=["first", "child"])
def test_a_program_that_opens_libllama_itself_is_left_alone(parent, mode):
    program = [sys.executable, "-c", OPENS_LIBLLAMA, PREFIX / "lib/libllama.so", mode]
    result = tokendraw("exec", "--", *parent, *program)
    assert (result.returncode, result.stdout) == (0, "9\ndist\n")


def test_a_program_that_is_left_alone_may_open_any_libllama(tmp_path):
    build_fake(tmp_path, GRAPHS=0, SHIFT=1)
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).call_own_constructor())"
    result = tokendraw("exec", "--", sys.executable, "-c", script, tmp_path / "libllama.so")
    assert result.returncode == 43
