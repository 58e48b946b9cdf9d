"""`audit`, `sample --backend ggml` and the example."""

import json
import re
import subprocess

import numpy as np
import pytest
from llama_paths import MODEL, PREFIX, TOKENDRAW, tokendraw


def test_the_audit_finds_llama_cpps_dropped_floor():
    result = tokendraw("audit", "llama.cpp", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, result.stderr) == (1, "")
    assert report["trusted"]
    for counts in report["grid"].values():
        assert (counts["cells"], counts["controls"]) == (72, 24)
        assert counts["differences"] == counts["subsets"] == counts["floors"] > 0
    for cell in report["cells"]:
        if cell["suite"] == "grid":
            threshold, floor = cell["threshold_count"], cell["request"]["min_keep"]
            assert cell["first"]["count"] == max(threshold, floor)
            assert cell["second"]["count"] == threshold


def test_the_grid_ends_with_the_summary():
    summary = tokendraw("audit", "llama.cpp", "--summary").stdout
    grid = tokendraw("audit", "llama.cpp").stdout
    assert summary.count("\n") == 1
    assert grid.endswith(summary)
    assert re.search(r"peaked +0\.5 +1 +1 +2/1\* +3/1\* +5/1\* +8/1\*", grid)


def test_every_reproduction_compiles_and_shows_its_difference(tmp_path):
    tokendraw("audit", "llama.cpp", "--reproductions", tmp_path)
    outputs = {}
    for source in tmp_path.glob("*.cpp"):
        paths = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"]
        libraries = ["-lllama", "-lggml", "-lggml-base"]
        program = source.with_suffix("")
        subprocess.run(["c++", "-std=c++20", source, *paths, *libraries, "-o", program], check=True)
        result = tokendraw(program=program)
        assert result.returncode == 1, source.name
        outputs[source.stem] = result.stdout
    assert re.match(r"apply keeps 2:.*\nbackend_apply keeps 1:", outputs["floor"])


def test_the_audit_finds_no_difference_in_ours():
    result = tokendraw("audit", "tokendraw", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["differences"], report["reproductions"]) == (0, 0, {})
    grid = [c for c in report["cells"] if c["suite"] == "grid" and c["second"]["route"] == "ggml"]
    assert len(grid) == 144
    assert not any(cell["on_host"] for cell in grid)


def test_an_unknown_device_is_refused_with_the_known_ones():
    result = tokendraw("audit", "llama.cpp", "--device", "Abacus0")
    assert result.returncode == 2
    assert re.fullmatch(r"tokendraw: .*Abacus0.*CPU.*\n", result.stderr)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_sample_on_ggml_prints_what_the_cpu_does(tmp_path, dtype):
    rows = np.random.default_rng(1).normal(0, 3, (4, 3000)).astype(dtype)
    rows[2, 5] = np.nan
    rows[3] = -np.inf
    np.save(tmp_path / "rows.npy", rows)
    best = np.argsort(-rows[0])[:3].tolist()
    (tmp_path / "history").write_text(json.dumps({"prompt": best[:1], "output": best[1:]}))
    request = {"dialect": "vllm", "seed": 1, "presence_penalty": 2, "temperature": 0.7}
    (tmp_path / "request").write_text(json.dumps({**request, "top_k": 20, "top_p": 0.8}))
    inputs = [tmp_path / "rows.npy", "--request", tmp_path / "request", "--n-vocab", "2990"]
    options = ["--history", tmp_path / "history", "--json", "--kept", "--draws", "50"]
    cpu, ggml = (tokendraw("sample", *inputs, *options, "--backend", b) for b in ("cpu", "ggml"))
    assert (ggml.returncode, ggml.stdout) == (1, cpu.stdout)
    assert "graph on CPU takes penalties, temperature, top_k, top_p;" in ggml.stderr


def test_the_example_follows_a_grammar():
    example = TOKENDRAW.with_name("example-llama-cpp")
    result = tokendraw(MODEL, "Two and two make", 'root ::= " " [0-9] "."', program=example)
    assert re.fullmatch(r" \d\.\n", result.stdout)
