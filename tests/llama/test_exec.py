"""`tokendraw exec`: what it passes on, and which libraries it refuses."""

import itertools
import shutil
import subprocess
import sys

from llama_paths import PREFIX, TOKENDRAW, tokendraw

# A libllama that has each change to the interface, or lacks it.
FAKE_LIBLLAMA = """
struct sampler { const char* (**iface)(void); };
static const char* on_name(void) { return "on"; }
static const char* off_name(void) { return "?off"; }
static const char* (*names[])(void) = {off_name, on_name};
static struct sampler samplers[] = {{names}, {names + 1}};
void llama_sampler_init(void) {}
void llama_sampler_free(void) {}
void llama_log_get(void) {}
#if GRAPHS
void llama_set_sampler(void) {}
#endif
#if COPY
void llama_sampler_copy(void) {}
#endif
void* llama_sampler_init_penalties(int a, int b) { return samplers + (PENALTIES ? b : a); }
void* llama_sampler_init_dry(void* vocab, int a, int b, int c) { return samplers + (DRY ? b : c); }
"""


def run_with_fake_libllama(folder, **changes):
    (folder / "llama.c").write_text(FAKE_LIBLLAMA)
    (folder / "main.c").write_text(
        "void llama_sampler_init(void); int main(void) { llama_sampler_init(); return 42; }"
    )
    macros = [f"-D{name}={value}" for name, value in changes.items()]
    for arguments in (
        [*macros, "-shared", "-fPIC", "llama.c", "-o", "libllama.so"],
        ["main.c", "-L.", "-lllama", f"-Wl,-rpath,{folder}", "-o", "main"],
    ):
        subprocess.run(["cc", *arguments], cwd=folder, check=True)
    return tokendraw("exec", "--", folder / "main")


def test_only_the_interface_that_it_was_built_for_is_served(tmp_path):
    results = [
        run_with_fake_libllama(tmp_path, GRAPHS=1, COPY=copy, PENALTIES=penalties, DRY=dry)
        for copy, penalties, dry in itertools.product((0, 1), repeat=3)
    ]
    assert sorted(result.returncode for result in results) == [2] * 7 + [42]
    for result in results:
        if result.returncode == 2:
            assert result.stderr.count("\n") == 1
            assert f"{tmp_path}/libllama.so: its llama_sampler_i" in result.stderr


def test_a_libllama_that_is_too_old_is_refused(tmp_path):
    result = run_with_fake_libllama(tmp_path, GRAPHS=0, COPY=0, PENALTIES=0, DRY=0)
    assert result.returncode == 2
    assert "it has no llama_set_sampler" in result.stderr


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
        "$HOME",
    ]
    result = tokendraw("exec", "--", "printf", "%s\\n", *words)
    assert result.stdout.splitlines() == words


def test_a_program_without_libllama_runs_with_one_warning():
    result = tokendraw("exec", "--", "sh", "-c", "env true; exit 7")
    assert result.returncode == 7
    assert result.stderr.count("does not link libllama") == 1


def test_it_works_from_a_path_with_a_space(tmp_path):
    moved = tmp_path / "my build"
    for name in ("bin/tokendraw", "lib/libtokendraw-dropin.so"):
        (moved / name).parent.mkdir(parents=True)
        shutil.copy(TOKENDRAW.parents[1] / name, moved / name)
    result = tokendraw("exec", "--", "true", program=moved / "bin/tokendraw")
    assert "does not link libllama" in result.stderr


def test_a_missing_program_is_named():
    assert tokendraw("exec").returncode == 2
    result = tokendraw("exec", "--", "no-such-program")
    assert result.returncode == 2
    assert "no-such-program" in result.stderr


def test_a_program_that_opens_libllama_itself_is_not_harmed():
    script = (
        "import ctypes, sys\n"
        "llama = ctypes.CDLL(sys.argv[1])\n"
        "for name in 'init_dist', 'clone', 'get_seed':\n"
        "    getattr(llama, 'llama_sampler_' + name).restype = ctypes.c_void_p\n"
        "clone = llama.llama_sampler_clone(ctypes.c_void_p(llama.llama_sampler_init_dist(9)))\n"
        "print(llama.llama_sampler_get_seed(ctypes.c_void_p(clone)))\n"
    )
    result = tokendraw("exec", "--", sys.executable, "-c", script, PREFIX / "lib/libllama.so")
    assert (result.returncode, result.stdout) == (0, "9\n")
