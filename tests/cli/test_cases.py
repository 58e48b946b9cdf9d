"""The cases in tests/data/cases.jsonl, through the command."""

import json

import pytest
from conftest import ROOT, assert_refused

FILE = ROOT / "tests/data/cases.jsonl"
CASES = [json.loads(line) for line in FILE.read_text().splitlines()]


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(cli, case, backend):
    inputs = ([float(x) for x in case["logits"]], case["request"], "--kept", "--backend", backend)
    history = {"prompt": case["prompt"], "output": case["output"]}
    if "error" in case:
        assert_refused(cli.on("sample", *inputs, history=history), case["error"])
    elif "status" in case:
        rows = cli.rows(*inputs, history=history, status=1)
        assert rows == [{"row": 0, "status": case["status"], "token": None, "kept": []}]
    else:
        [row] = cli.rows(*inputs, history=history)
        kept, expected = dict(row["kept"]), dict(case["kept"])
        assert list(kept) == list(expected)
        assert kept == pytest.approx(expected, abs=1e-6)
        assert row["token"] in kept
