"""tokendraw's settings in requests to the real llama-server."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from front_servers import EIGHT, PROMPT, SEVEN, STOCK, client_of, under_exec
from llama_paths import tokendraw

from llama_server import running

END = 50256
SLOTS = 4
# GPT-2 has no tokens for infilling, so three rare ones stand in.
INFILL = [
    word
    for part, token in {"pre": 50253, "suf": 50254, "mid": 50255}.items()
    for word in ("--override-kv", f"tokenizer.ggml.fim_{part}_token_id=int:{token}")
]
CHAT = {"messages": [{"role": "user", "content": PROMPT}]}
ENDPOINTS = {
    "/completion": {"prompt": PROMPT},
    "/completions": {"prompt": PROMPT},
    "/v1/completions": {"prompt": PROMPT},
    "/chat/completions": CHAT,
    "/v1/chat/completions": CHAT,
    "/responses": {"input": PROMPT},
    "/v1/responses": {"input": PROMPT},
    "/v1/messages?beta=true": CHAT,
    "/infill": {"input_prefix": PROMPT, "input_suffix": "."},
}


@pytest.fixture(scope="module")
def server():
    with running(under_exec("-np", str(SLOTS), *INFILL)) as started:
        yield started


def generate(server, **fields):
    fields = {"n_predict": 8, "seed": 4, "cache_prompt": False, "id_slot": 0, **fields}
    return server.complete(PROMPT, **fields)["tokens"]


def distribution(server, **fields):
    reply = server.complete(
        PROMPT, n_predict=1, n_probs=500, post_sampling_probs=True, cache_prompt=False, **fields
    )
    return {top["id"]: top["prob"] for top in reply["completion_probabilities"][0]["top_probs"]}


def post(server, path="/completion", **fields):
    return client_of(server).post(path, json={**ENDPOINTS[path], "max_tokens": 3, **fields})


@pytest.mark.parametrize("path", ENDPOINTS)
def test_each_endpoint_applies_a_setting_and_names_a_bad_one(server, path):
    reply = post(server, path, allowed_token_ids=[" banana"])
    assert " banana banana" in reply.text
    assert "Tokendraw-Warning" not in reply.headers
    for stream in (False, True):
        reply = post(server, path, top_a=7, stream=stream)
        assert reply.status_code == 400
        assert "top_a" in reply.json()["error"]["message"]


def test_another_engines_field_does_not_change_the_dialect(server):
    fields = {"top_k": 0, "top_p": 1, "min_p": 0.1, "typical_p": 1, "temperature": 3}
    with_field = distribution(server, **fields, dynamic_temperature=False)
    assert with_field.keys() == distribution(server, **fields).keys()


def test_the_openai_client(server):
    client = openai.OpenAI(base_url=server.url + "/v1", api_key="-", http_client=client_of(server))
    only = {"model": "any", "extra_body": {"allowed_token_ids": [SEVEN]}}
    assert client.completions.create(prompt=PROMPT, max_tokens=3, **only).choices[0].text == "777"
    assert client.responses.create(input=PROMPT, max_output_tokens=3, **only).output_text == "777"
    chunks = client.chat.completions.create(**CHAT, max_tokens=3, stream=True, **only)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "777"
    reply = client.chat.completions.create(
        **CHAT, max_tokens=1, logprobs=True, top_logprobs=3, **only
    )
    assert len(reply.choices[0].logprobs.content[0].top_logprobs) == 3
    with pytest.raises(openai.BadRequestError, match="min_tokens"):
        client.chat.completions.create(**CHAT, model="any", extra_body={"min_tokens": "many"})


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"temperature": 0},
        {"top_k": 1, "samplers": ["top_k"]},
        {"top_k": 5, "top_p": 7, "temperature": 2, "min_keep": 3},
        {"repeat_penalty": 1.6, "frequency_penalty": 0.4, "repeat_last_n": 9},
        {"dry_multiplier": 2, "dry_allowed_length": 1, "dry_sequence_breakers": ["old man"]},
        {"logit_bias": [[262, False], [257, 3], [10**6, 1]], "ignore_eos": True},
        {"samplers": "tpk", "temperature": 1.3, "top_p": 0.5},
        {"samplers": ["top_k", "top_p", "infill"]},
        {"samplers": ["top_k", "no_such_sampler"]},
        {"xtc_probability": 0.5, "xtc_threshold": 0.02, "dynatemp_range": 0.5},
        {"mirostat": 2, "top_k": 2, "temperature": 1.5},
        {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.2, "min_p": 0.005},
        {"grammar": "root ::= [0-9]+"},
        {"backend_sampling": True, "repeat_penalty": 1.3},
    ],
    ids=json.dumps,
)
def test_the_servers_fields_keep_their_meaning_beside_ours(server, fields):
    assert generate(server, top_a=0, **fields) == generate(server, **fields)


def test_a_cut_keeps_what_its_formula_says(server):
    fields = {"top_k": 30, "top_p": 1, "min_p": 0, "temperature": 1}
    before = distribution(server, **fields)
    kept = {token for token, p in before.items() if p >= 0.5 * max(before.values()) ** 2}
    assert 1 < len(kept) < len(before)
    assert set(distribution(server, top_a=0.5, **fields)) == kept
    assert set(distribution(server, top_a=0.5, backend_sampling=True, **fields)) == kept


def test_a_control_token_in_a_setting_is_one_token(server):
    fields = {"logit_bias": [[END, 99]], "n_predict": 1}
    assert generate(server, **fields) == [END]
    assert generate(server, bad_words=["<|endoftext|>"], **fields) != [END]


def test_a_dialect_sets_the_order(server):
    fields = {"temperature": 2, "top_p": 0.5, "min_p": 0, "top_k": 200}
    first = distribution(server, samplers=["temperature", "top_k", "top_p"], **fields)
    assert distribution(server, dialect="vllm", **fields) == first != distribution(server, **fields)


@pytest.mark.parametrize(
    ("ours", "servers"),
    [
        ({"temp": 3, "repetition_penalty": 2}, {"temperature": 3, "repeat_penalty": 2}),
        ({"mirostat_mode": 2, "temperature": 2}, {"mirostat": 2, "temperature": 2}),
        ({"logit_bias": [{"token": 257, "bias": 5}]}, {"logit_bias": [[257, 5]]}),
        ({"repeat_penalty": 3, "repeat_last_n": -1}, {"repeat_penalty": 3, "repeat_last_n": 999}),
        ({"samplers": "top_a;top_k", "top_k": "3"}, {"samplers": ["top_k"], "top_k": 3}),
        ({"extra_body": {"temperature": 3, "oops": 1}}, {"temperature": 3}),
    ],
    ids=json.dumps,
)
def test_other_names_and_forms_mean_the_same(server, ours, servers):
    assert generate(server, **ours) == generate(server, **servers) != generate(server)


def test_the_anthropic_endpoint_gains_the_fields_that_it_drops(server):
    def text(path, **fields):
        fields |= {"temperature": 3, "min_p": 0.2, "cache_prompt": False, "max_tokens": 8}
        reply = post(server, path, **fields).json()
        return reply["content"][0]["text"] if "content" in reply else reply["choices"][0]["message"]

    chat = text("/v1/chat/completions", seed=5)["content"]
    assert text("/v1/messages?beta=true", seed=5) == chat != text("/v1/messages?beta=true", seed=6)
    only = {"extra_params": {"allowed_token_ids": [SEVEN], "top_k": 3}}
    assert text("/v1/messages?beta=true", **only) == "7" * 8


@pytest.mark.parametrize("backend_sampling", [False, True])
def test_the_prompt_is_told_from_the_output(server, backend_sampling):
    fields = {"logit_bias": [[END, 99]], "backend_sampling": backend_sampling}
    assert generate(server, min_tokens=3, **fields).index(END) == 3
    fields = {"n_predict": 1, "temperature": 0, "backend_sampling": backend_sampling}
    best = generate(server, **fields)
    assert generate(server, presence_penalty=50, **fields) != best
    assert generate(server, presence_penalty=50, penalize_prompt=False, **fields) == best


@pytest.mark.parametrize("name", ["thinking_budget", "reasoning_budget_tokens"])
def test_a_thinking_budget_forces_its_marker(server, name):
    tokens = generate(server, thinking_end_tokens=[1000, 2000], ignore_eos=True, **{name: 3})
    assert tokens[3:5] == [1000, 2000]


def test_steering_by_text(server):
    def text(**fields):
        return server.complete(PROMPT, n_predict=12, temperature=0, **fields)["content"]

    phrase = " ".join(text().split()[1:3])
    assert phrase not in text(banned_strings=[phrase.upper()])
    loops = {"max_pattern_size": 2, "min_count": 3}
    assert text(logit_bias=[[SEVEN, 50]], repetition_detection=loops) == "777"
    answer = {"allowed_token_ids": [EIGHT]}
    thinking = {"thinking_budget": 0, "thinking_end_tags": ["</think>"], "post_thinking": answer}
    assert text(**thinking).endswith("888888888")


def test_a_chat_leaves_a_budget_without_a_marker_to_the_server(server):
    assert post(server, "/v1/chat/completions", thinking_budget=3).status_code == 200
    assert "thinking" in post(server, thinking_budget=3).json()["error"]["message"]


def test_a_grammar_and_our_bans_both_hold(server):
    fields = {"grammar": 'root ::= ("7" | "8" | "9")+', "allowed_token_ids": [SEVEN, EIGHT, "a"]}
    reply = server.complete(PROMPT, n_predict=6, bad_words_ids=[[EIGHT]], **fields)
    assert reply["content"] == "777777"


def test_choices_differ_and_repeat(server):
    def texts():
        reply = post(server, "/v1/completions", n=3, seed=1, temp=9, cache_prompt=False).json()
        return [choice["text"] for choice in reply["choices"]]

    assert len(set(texts())) == 3
    assert texts() == texts()


def test_the_reply_shows_the_real_top_k(server):
    assert post(server, top_a=0.1, top_k=7).json()["generation_settings"]["top_k"] == 7
    assert post(server, top_a=0.1).json()["generation_settings"]["top_k"] == 40
    assert generate(server, top_k=2**30 + 5) == generate(server, top_k=0)


def test_settings_stay_with_their_request(server):
    def allow_one(index):
        only = {"allowed_token_ids": [1000 + index]} if index % 2 else {}
        return generate(server, id_slot=-1, n_predict=3, logit_bias=[[7, 99]], **only)

    with ThreadPoolExecutor(3 * SLOTS) as pool:
        texts = list(pool.map(allow_one, range(24)))
    assert texts == [[1000 + index if index % 2 else 7] * 3 for index in range(24)]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"top_aa": 0.5}, "top_a"),
        ({"num_beams": 4}, "num_beams"),
        ({"smoothing_curve": 2}, "smoothing_curve is off"),
        ({"temperature": 1, "temp": 2}, "temp differs from temperature"),
        ({"a\r\nSet-Cookie: b": 1}, "Set-Cookie"),
        ({f"field_{index}": 1 for index in range(99)}, "also ignored: field_8"),
        ({f"field_{index}": 1 for index in range(9999)}, "too many fields"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_ignored_gets_a_warning(server, fields, warning):
    reply = post(server, **fields)
    assert reply.status_code == 200
    assert warning in reply.headers["Tokendraw-Warning"]
    assert "Set-Cookie" not in reply.headers


def test_the_web_uis_request_gives_what_it_gave_and_no_warning(server):
    ui = {"stream": False, "return_progress": True, "reasoning_format": "auto"}
    ui |= {"timings_per_token": True, "backend_sampling": False, "temperature": 0.8, "top_k": 40}
    ui |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_budget_tokens": 512}
    ui |= {"dry_multiplier": 0.8, "dry_penalty_last_n": -1, "repeat_last_n": 64, "typ_p": 1}
    ui |= {"samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "temperature"]}
    ui |= {"seed": 3, "max_tokens": 8, "cache_prompt": False}
    reply = post(server, "/v1/chat/completions", **ui)
    assert "Tokendraw-Warning" not in reply.headers
    plain = post(server, "/v1/chat/completions", **ui | {"typ_p": None, "dry_penalty_last_n": 999})
    assert reply.json()["choices"] == plain.json()["choices"]


def test_a_token_outside_the_vocabulary_is_refused(server):
    reply = post(server, allowed_token_ids=[60000])
    assert reply.status_code == 400
    assert "allowed_token_ids" in reply.json()["error"]["message"]


def test_requests_override_the_file_and_the_file_the_flags(server, tmp_path):
    defaults = tmp_path / "defaults.json"
    defaults.write_text(
        '{"extra_body": {"top_a": 0.3}, "temp": 2, "logit_bias": [[257, 1], [262, -Infinity]]}'
    )
    flags = ["--top-k", "9", "--temp", "0.1", "--min-p", "0", "--top-p", "1"]
    start = {"top_k": 9, "min_p": 0, "top_p": 1}
    start |= {"top_a": 0.3, "temperature": 2, "logit_bias": [[257, 1], [262, False]]}
    with running(under_exec(*flags, request=defaults)) as preset:
        for fields in ({}, {"temperature": 1}, {"top_a": 0}, {"logit_bias": []}):
            expected = pytest.approx(distribution(server, **start | fields), rel=1e-3)
            assert distribution(preset, **fields) == expected


OFF = {"top_k": 0, "top_p": 1, "min_p": 0, "temperature": 1}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        # Its cutoff is in units of 1e-4, and temperature comes first.
        (
            "temperature: 2\nepsilon_cutoff: 9\n",
            {"samplers": "temperature;epsilon", "epsilon_cutoff": 9e-4},
        ),
        (
            '{"temp": 2, "top_a": 0.9, "sampler_order": [6, 5, 0, 1, 3, 4, 2]}',
            {"samplers": "temperature;top_k;top_a", "top_a": 0.9},
        ),
    ],
)
def test_a_preset_keeps_its_meaning_and_replaces_the_flags(server, tmp_path, text, meaning):
    (tmp_path / "preset").write_text(text)
    with running(under_exec("--top-k", "2", request=tmp_path / "preset")) as preset:
        for fields in ({}, {"temperature": 1.5}):
            expected = distribution(server, **OFF | {"temperature": 2} | meaning | fields)
            assert len(expected) > 2
            assert distribution(preset, **fields) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("request_text", ['{"top_aa": 1}', '{"top_a": 7}'])
def test_bad_defaults_stop_the_server(tmp_path, request_text):
    (tmp_path / "bad.json").write_text(request_text)
    socket = ["--host", tmp_path / "s.sock"]
    result = tokendraw("exec", "--request", tmp_path / "bad.json", "--", *STOCK, *socket)
    assert result.returncode == 2
    assert "top_a" in result.stderr


def test_a_draft_model_changes_no_token(server):
    fields = {"top_k": 3, "no_repeat_ngram_size": 2, "min_tokens": 12, "n_predict": 12}
    draft = ["-md", STOCK[2], "--spec-type", "draft-simple", "--spec-draft-p-min", "0"]
    with running(under_exec(*draft, "-np", "1", "--backend-sampling")) as drafting:
        reply = drafting.complete(PROMPT, seed=4, **fields)
    assert reply["timings"]["draft_n_accepted"] > 0
    assert reply["tokens"] == generate(server, **fields)
