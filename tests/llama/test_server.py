"""The real llama-server, with and without the drop-in."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from llama_paths import MODEL, PREFIX, TOKENDRAW

from llama_server import running

SLOTS = 8
STOCK = [PREFIX / "bin/llama-server", "-m", MODEL, "-t", "1", "-np", str(SLOTS), "-c", "2048"]
OURS = [TOKENDRAW, "exec", "--", *STOCK]
DRAFT = ["-md", MODEL, "--spec-type", "draft-simple", "--spec-draft-p-min", "0", "-np", "1"]
PROMPT = "The old man and the sea. The old man and the dog. The old man and"
NAMES = "John Mary Paul Anna Mark Sarah James Laura Peter Emma David Alice Tom Kate Bob Jane"
TEMPLATED = [f"Yesterday {name} went to the" for name in NAMES.split()]

REQUESTS = [
    {},
    {"top_k": 0, "min_p": 0.01, "top_p": 1},
    {"top_k": 0, "min_p": 0, "top_p": 1, "temperature": 1.2},
    {"top_p": 0.1, "min_keep": 6},
    {"min_p": 0.9, "min_keep": 4, "top_p": 1},
    {"temperature": 0},
    {"repeat_penalty": 1.6, "frequency_penalty": 0.4, "presence_penalty": 0.3},
    {"dry_multiplier": 2, "dry_allowed_length": 1, "dry_penalty_last_n": 256},
    {"dry_multiplier": 2, "dry_penalty_last_n": 64, "dry_sequence_breakers": ["old man"]},
    {"logit_bias": [[262, False], [257, 3]], "ignore_eos": True},
    {"samplers": ["temperature", "top_p", "top_k"], "temperature": 1.3, "top_p": 0.5},
    {"samplers": ["top_k", "penalties", "top_k", "min_p"], "repeat_penalty": 2},
    {"samplers": ["top_k", "infill", "temperature"]},
    {"typical_p": 0.7, "top_n_sigma": 3},
    {"xtc_probability": 1, "xtc_threshold": 0.02},
    {"dynatemp_range": 0.5, "min_p": 0.001},
    {"mirostat": 1},
    {"mirostat": 2},
    {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.2, "min_p": 0.005},
    {"grammar": "root ::= [0-9]+"},
]


@pytest.fixture(scope="module")
def stock():
    with running(STOCK) as server:
        yield server


@pytest.fixture(scope="module")
def ours():
    with running(OURS) as server:
        yield server


def first_distribution(server, **fields):
    reply = server.complete(PROMPT, n_predict=1, n_probs=50, post_sampling_probs=True, **fields)
    return {top["id"]: top["prob"] for top in reply["completion_probabilities"][0]["top_probs"]}


def generate(server, prompt=PROMPT, **fields):
    fields = {"n_predict": 12, "seed": 4, "cache_prompt": False, "ignore_eos": True, **fields}
    return server.complete(prompt, **fields)["tokens"]


@pytest.mark.parametrize("fields", REQUESTS, ids=json.dumps)
def test_probabilities_after_sampling_are_llama_cpps(stock, ours, fields):
    expected = pytest.approx(first_distribution(stock, **fields), rel=2e-3)
    assert first_distribution(ours, **fields) == expected
    assert first_distribution(ours, backend_sampling=True, **fields) == expected


def test_raw_probabilities_are_untouched(stock, ours):
    replies = [
        s.complete(PROMPT, n_predict=1, n_probs=5, cache_prompt=False) for s in (stock, ours)
    ]
    theirs, mine = (reply["completion_probabilities"][0]["top_logprobs"] for reply in replies)
    assert mine == theirs


def test_a_seed_repeats_but_is_not_llama_cpps(stock, ours):
    prompt = TEMPLATED[0]  # unlike PROMPT, it has no obvious continuation
    assert generate(ours, prompt) == generate(ours, prompt) != generate(stock, prompt)
    assert generate(ours, prompt, seed=5) != generate(ours, prompt)


@pytest.mark.parametrize(
    "fields",
    [{"cache_prompt": False}, {"cache_prompt": True}, {"backend_sampling": True}, {"mirostat": 2}],
    ids=json.dumps,
)
def test_one_seed_gives_templated_prompts_their_own_texts(ours, fields):
    assert len({tuple(generate(ours, p, n_predict=8, **fields)) for p in TEMPLATED}) >= 15


@pytest.mark.parametrize("path", ["/completion", "/v1/completions", "/v1/chat/completions"])
def test_the_whole_prompt_reaches_the_noise(ours, path):
    # The bias makes two tokens equally likely, so the text shows the noise and nothing else.
    fields = {"seed": 1, "max_tokens": 20, "temperature": 1e6, "logit_bias": [[15, 99], [16, 99]]}
    fields |= {"top_k": 2, "top_p": 1, "min_p": 0}

    def coins(prompt, **more):
        body = {"prompt": prompt, "messages": [{"role": "user", "content": prompt}]}
        reply = ours.call(path, {**body, **fields, "id_slot": 0, **more})
        choice = reply.get("choices", [reply])[0]
        return choice.get("text") or choice.get("message", choice)["content"]

    cold = [coins(prompt, cache_prompt=False) for prompt in TEMPLATED[:3]]
    assert len(set(cold)) == 3
    assert [coins(TEMPLATED[2]), coins(TEMPLATED[1], backend_sampling=True)] == [cold[2], cold[1]]


def test_greedy_text_with_history_stages_is_llama_cpps(stock, ours):
    fields = {"temperature": 0, "repeat_penalty": 1.2, "dry_multiplier": 1, "n_predict": 24}
    assert generate(ours, **fields) == generate(stock, **fields)


def test_backend_sampling_changes_no_token(ours):
    fields = {"repeat_penalty": 1.3, "dry_multiplier": 1, "top_p": 0.5, "min_keep": 5}
    assert generate(ours, backend_sampling=True, **fields) == generate(ours, **fields)


def test_a_json_schema_is_obeyed(ours):
    schema = {"type": "array", "items": {"enum": ["red", "green"]}, "minItems": 3, "maxItems": 3}
    colours = json.loads(ours.complete(PROMPT, json_schema=schema, n_predict=99, seed=1)["content"])
    assert len(colours) == 3
    assert set(colours) <= {"red", "green"}


def test_a_spent_reasoning_budget_forces_its_end(stock, ours):
    fields = {"temperature": 0, "reasoning_budget_tokens": 2, "reasoning_budget_message": "!"}
    fields |= {"reasoning_budget_start_tag": " the", "reasoning_budget_end_tag": " zebra"}
    assert generate(ours, **fields) == generate(stock, **fields) != generate(ours, temperature=0)


def test_a_row_with_no_token_left_does_not_stop_the_server(ours):
    reply = ours.complete(PROMPT, grammar='root ::= "7"', logit_bias=[[22, False]], n_predict=2)
    assert reply["content"] == "7"


@pytest.mark.parametrize("backend_sampling", [False, True])
def test_parallel_slots_keep_their_own_settings(ours, backend_sampling):
    def allow_two(slot):
        bias = [[1000 + slot, 90], [2000 + slot, 90]]
        fields = {"logit_bias": bias, "frequency_penalty": 5, "backend_sampling": backend_sampling}
        return set(generate(ours, id_slot=slot, n_predict=8, **fields))

    with ThreadPoolExecutor(SLOTS) as pool:
        assert list(pool.map(allow_two, range(SLOTS))) == [
            {1000 + s, 2000 + s} for s in range(SLOTS)
        ]


def test_a_draft_model_and_the_backend_sampling_flag_change_no_token(ours):
    fields = {"top_k": 2, "repeat_penalty": 1.1}
    with running([*OURS, *DRAFT, "--backend-sampling"]) as drafting:
        reply = drafting.complete(PROMPT, n_predict=12, seed=4, ignore_eos=True, **fields)
        assert reply["timings"]["draft_n_accepted"] > 0
        assert reply["tokens"] == generate(ours, **fields)
        assert generate(drafting, top_k=2) == generate(ours, top_k=2)


# Build 9222 only matches drafts. `make test-llama-recent` has a server that can reject them.
if b"--spec-draft-sampling" in subprocess.check_output([STOCK[0], "--help"]):

    def test_drafts_that_are_verified_by_rejection():
        # The draft is the target and has its chain, so with right probabilities nearly all pass.
        fields = {"samplers": ["top_k", "temperature"], "top_k": 10, "temperature": 3}
        with running([*OURS, *DRAFT, "--spec-draft-sampling", "probabilistic"]) as drafting:
            replies = [
                drafting.complete(PROMPT, n_predict=16, seed=seed, **fields) for seed in (1, 2)
            ]
        assert replies[0]["tokens"] != replies[1]["tokens"]
        assert all(
            r["timings"]["draft_n_accepted"] > 0.8 * r["timings"]["draft_n"] for r in replies
        )
