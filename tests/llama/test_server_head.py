"""The real llama-server under `exec --head`, beside the same server without it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_paths import MODEL, PREFIX, TOKENDRAW

from llama_server import running

# In f16, llama.cpp's own logits differ from the head's by only about 0.02.
F16 = os.environ["TOKENDRAW_F16_MODEL"]
SERVER = [PREFIX / "bin/llama-server", "-m", F16, "-t", "1", "-np", "4", "-c", "1024"]
PROMPT = "The old man and the sea. The old man and the dog. The old man and"
REQUESTS = [
    {},
    {"temperature": 0},
    {"top_k": 0, "min_p": 0, "top_p": 1},
    {"repeat_penalty": 1.6, "logit_bias": [[262, False], [9000, 12]]},
    {"top_a": 0.2, "top_k": 0},
    {"samplers": ["top_k", "infill", "temperature"]},
    {"grammar": "root ::= [0-9]+"},
    {"backend_sampling": True},
    {
        "reasoning_budget_tokens": 1,
        "reasoning_budget_message": "!",
        "reasoning_budget_start_tag": " the",
        "reasoning_budget_end_tag": " zebra",
    },
]


@pytest.fixture(scope="module")
def plain():
    with running([TOKENDRAW, "exec", "--", *SERVER]) as server:
        yield server


@pytest.fixture(scope="module")
def ours():
    with running([TOKENDRAW, "exec", "--head", "--", *SERVER]) as server:
        yield server


def complete(server, prompt=PROMPT, **fields):
    return server.complete(prompt, **{"n_predict": 4, "seed": 4, "cache_prompt": False, **fields})


def first(server, **fields):
    reply = complete(server, n_predict=1, n_probs=3, **fields)["completion_probabilities"][0]
    entries = reply.get("top_probs") or reply["top_logprobs"]
    return {each["id"]: each.get("prob", each.get("logprob")) for each in entries}


@pytest.mark.parametrize("fields", REQUESTS, ids=json.dumps)
def test_the_text_and_its_probabilities_are_the_same(plain, ours, fields):
    expected = first(plain, post_sampling_probs=True, **fields)
    assert first(ours, post_sampling_probs=True, **fields) == pytest.approx(expected, rel=0.05)
    assert complete(ours, **fields)["tokens"] == complete(plain, **fields)["tokens"]


def test_raw_probabilities_come_from_the_head_and_not_from_llama_cpp(plain, ours):
    assert first(ours) == pytest.approx(first(plain), abs=0.05)
    assert first(ours) != first(plain)


def test_slots_that_share_a_batch_get_their_own_rows(ours):
    prompts = ["One, two, three,", "Monday, Tuesday,", "A B C D E", "January, February,"]

    def text(prompt):
        return complete(ours, prompt, temperature=0, n_predict=6)["tokens"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(text, prompts)) == list(map(text, prompts))


def test_a_quantised_head_serves_speculation():
    server = [TOKENDRAW, "exec", "--head", "--", *SERVER, "-m", MODEL, "-np", "1"]
    with running([*server, "-md", MODEL, "--spec-type", "draft-simple"]) as drafting:
        reply = complete(drafting, "1, 2, 3, 4, 5, 6,", temperature=0, n_predict=8)
    assert reply["content"] == " 7, 8, 9, 10,"
    assert reply["timings"]["draft_n_accepted"] > 0
