"""`generate` draws from the hidden state."""

import json

import numpy as np
import pytest
import random_models
from conftest import GPT2, assert_refused

SAVE = ("--save-logits", "saved.npy", "--save-history", "saved.json")


def generate(cli, *options):
    result = cli.run("generate", "-m", GPT2, "-p", "In the end", "-s", 3, "-n", 12, *SAVE, *options)
    assert result.returncode == 0, result.stderr
    output = json.loads((cli.folder / "saved.json").read_text())["output"]
    return result.stderr, output, np.load(cli.folder / "saved.npy")


def test_it_is_the_default_and_gives_llama_cpps_logits(cli):
    said, _, logits = generate(cli, "--temp", 0)
    assert "Drawn from the hidden state" in said
    said, _, theirs = generate(cli, "--temp", 0, "--no-head")
    assert "hidden state" not in said
    # llama.cpp rounds the hidden state to f16, and we do not.
    assert 0 < np.abs(logits - theirs).max() < 0.1


@pytest.mark.parametrize(
    ("architecture", "output_type", "keys", "tolerance"),
    [
        ("gemma2", "F32", {"final_logit_softcapping": 3.0}, 1e-4),
        ("granite", "F32", {"logit_scale": 4.0}, 1e-4),
        ("qwen2", "F32", {}, 1e-4),
        # For these, llama.cpp rounds the hidden state to 8 bits.
        ("llama", "BF16", {}, 0.1),
        ("llama", "Q8_0", {}, 0.1),
        ("llama", "Q5_1", {}, 0.1),
    ],
)
def test_caps_scales_biases_and_types_are_llama_cpps(
    cli, architecture, output_type, keys, tolerance
):
    model = random_models.write(cli.folder / "model.gguf", architecture, output_type, **keys)

    def logits(flag):
        result = cli.run("generate", "-m", model, "-p", "Hi", "-n", 1, flag, *SAVE)
        assert result.returncode == 0, result.stderr
        return np.load(cli.folder / "saved.npy")

    assert 0 < np.abs(logits("--head") - logits("--no-head")).max() < tolerance


def test_it_stays_off_where_a_stage_needs_the_whole_row(cli):
    assert "hidden state" not in generate(cli, "--top-n-sigma", 1)[0]
    assert "hidden state" in generate(cli, "--top-n-sigma", 1, "--head")[0]


def test_a_drafter_gets_a_head_of_its_own(cli):
    said, output, _ = generate(cli, "--draft", GPT2, "-t", 1)
    assert "Drafted from the hidden state: a 1-bit screen" in said
    assert output == generate(cli, "-t", 1)[1]


@pytest.mark.parametrize("options", ["--head-risk 1", "--head-risk nan", "--head-risk 0 --no-head"])
def test_a_bad_risk_is_refused(cli, options):
    assert_refused(cli.run("generate", "-m", GPT2, "-p", "Hi", *options.split()), "--head-risk")
