"""transformers as a second opinion: its generation_config.json goes to `tokendraw sample`."""

import json
import os
import subprocess

import numpy as np
import pytest
import torch
from transformers import GenerationConfig, GPT2Config, GPT2LMHeadModel

N_VOCAB = 300
PROMPT = [5, 6, 7, 8, 5, 6, 9]
OUTPUT = [3, 5, 6]

CONFIGS = [
    {"temperature": 0.7},
    {"top_k": 7},
    {"top_p": 0.8},
    {"min_p": 0.05},
    {"typical_p": 0.6},
    {"epsilon_cutoff": 0.01},
    {"eta_cutoff": 0.02},
    {"top_h": 0.4},
    {"top_h": 0.9},
    {"repetition_penalty": 1.4},
    {"no_repeat_ngram_size": 3},
    {"bad_words_ids": [[11], [6, 12], [9, 3, 5, 6, 13], [7, 14]]},
    {"min_new_tokens": 4, "eos_token_id": [1, 2]},
    {"min_new_tokens": 3, "eos_token_id": 1},
    {"suppress_tokens": [20, 21], "sequence_bias": [[[22], 3.5]]},
    {"sequence_bias": [[[6, 22], 3.5], [[5, 6, 22], 1.0], [[7, 23], 9.0], [[22], -1.0]]},
    {"sequence_bias": [[[6, 5], 3.5]], "repetition_penalty": 1.4},
    {"min_length": 11, "eos_token_id": 1},
    {"min_length": 10, "eos_token_id": 1},
    {"forced_eos_token_id": 4, "max_length": 11},
    {"forced_eos_token_id": 4, "max_length": 12},
    {"begin_suppress_tokens": [4], "forced_bos_token_id": 2},
    {"temperature": 1.5, "top_h": 0.9, "top_k": 50, "top_p": 0.9, "repetition_penalty": 1.2},
    {"temperature": 1.5, "top_p": 0.95, "min_p": 0.01, "typical_p": 0.8, "eta_cutoff": 0.05},
]


@pytest.fixture(scope="module")
def model():
    """Only its list of processors is used, which has transformers' own order."""
    shape = GPT2Config(vocab_size=N_VOCAB, n_embd=4, n_layer=1, n_head=1, eos_token_id=None)
    return GPT2LMHeadModel(shape)


def processed_by_transformers(model, config, logits, prompt=PROMPT, output=OUTPUT):
    model._prepare_special_tokens(config, device="cpu")
    processors = model._get_logits_processor(config, len(prompt), device="cpu")
    history = torch.tensor([prompt + output] * len(logits))
    return processors(history, torch.from_numpy(logits)).double()


def kept_by_tokendraw(folder, config, logits, prompt=PROMPT, output=OUTPUT):
    config.save_pretrained(folder)
    request = folder / "generation_config.json"
    history = folder / "history.json"
    history.write_text(json.dumps({"prompt": prompt, "output": output}))
    np.save(folder / "logits.npy", logits)
    command = [os.environ["TOKENDRAW"], "sample", folder / "logits.npy", "--kept", "--json"]
    lines = subprocess.check_output([*command, "--request", request, "--history", history])
    return [dict(json.loads(line)["kept"]) for line in lines.splitlines()]


@pytest.mark.parametrize("settings", CONFIGS, ids="+".join)
def test_kept_sets_and_probabilities_agree(model, tmp_path, settings):
    random = np.random.default_rng(0)
    logits = (random.normal(size=(24, N_VOCAB)) * random.uniform(1, 4, (24, 1))).astype("f4")
    config = GenerationConfig(do_sample=True, **settings)

    ours = kept_by_tokendraw(tmp_path, config, logits)
    theirs = processed_by_transformers(model, config, logits)

    for kept, row in zip(ours, theirs, strict=True):
        assert sorted(kept) == torch.isfinite(row).nonzero().flatten().tolist()
        expected = row.softmax(0)[list(kept)].tolist()
        assert list(kept.values()) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("forced", [None, 2])
@pytest.mark.parametrize(("prompt", "output"), [([5], []), ([5], [2]), ([5, 6], []), ([5, 6], [7])])
def test_the_first_tokens_agree(model, tmp_path, forced, prompt, output):
    logits = np.zeros((1, N_VOCAB), "f4")
    config = GenerationConfig(do_sample=True, begin_suppress_tokens=[4], forced_bos_token_id=forced)

    (kept,) = kept_by_tokendraw(tmp_path, config, logits, prompt, output)
    (row,) = processed_by_transformers(model, config, logits, prompt, output)

    assert sorted(kept) == torch.isfinite(row).nonzero().flatten().tolist()
