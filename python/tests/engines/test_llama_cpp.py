import json
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import manual
from tokendraw import Error, Sampler
from tokendraw.llama_cpp import install, uninstall, vocabulary_of

MODEL = Path(__file__).parents[3] / ".cache/models/HuggingFaceTB--SmolLM2-135M-Instruct.gguf"
PROMPT = "red fox, blue owl, red fox, blue owl, red fox, blue owl, red"


def load(**options):
    return llama_cpp.Llama(
        str(MODEL), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False, **options
    )


@pytest.fixture(scope="module")
def loaded():
    return load()


@pytest.fixture
def llm(loaded):
    yield loaded
    uninstall(loaded)


def complete(llm, prompt=PROMPT, **options):
    llm.reset()  # reusing the cache can change the logits' last bits
    return llm(prompt, **({"max_tokens": 10} | options))["choices"][0]["text"]


@pytest.mark.parametrize(
    "call",
    [
        {"top_k": 20, "top_p": 0.9, "min_p": 0.02, "temperature": 1.3, "frequency_penalty": 0.5},
        {"mirostat_mode": 2, "mirostat_tau": 6.0},
    ],
)
def test_a_completion_draws_as_a_sampler_does(llm, call):
    ours = {"dry_multiplier": 0.8, "xtc_probability": 0.5}
    install(llm, **ours)
    rows = []
    text = complete(llm, seed=4, logits_processor=[lambda _, row: rows.append(row) or row], **call)

    prompt = llm.tokenize(PROMPT.encode())
    sampler = Sampler(
        llm.n_vocab(),
        ours | call,
        vocabulary=vocabulary_of(llm),
        prompt=prompt,
        seed=4,
        penalize_prompt=False,
    )
    assert text == llm.detokenize([sampler.sample(row) for row in rows]).decode()


def test_greedy_text_is_that_of_the_library_until_dry_acts(llm):
    options = {"temperature": 0, "repeat_penalty": 1.05}
    expected = complete(llm, **options)
    install(llm)
    assert complete(llm, **options) == expected
    install(llm, dry_multiplier=5)
    assert complete(llm, **options) != expected
    uninstall(llm)
    assert complete(llm, **options) == expected


def test_seeds_streaming_and_a_reused_prompt(llm):
    install(llm)
    text = complete(llm, "Once", seed=1)
    assert text != complete(llm, "Once", seed=2)
    for _ in range(2):
        chunks = llm("Once", max_tokens=10, seed=1, stream=True)
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == text


def test_chat_with_a_grammar(llm):
    install(llm, top_n_sigma=2)
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    reply = llm.create_chat_completion(
        [{"role": "user", "content": "Tell a story."}],
        response_format={"type": "json_object", "schema": schema},
        max_tokens=30,
        seed=1,
    )["choices"][0]
    assert reply["finish_reason"] == "stop"
    assert list(json.loads(reply["message"]["content"])) == ["ok"]


def test_logit_bias(llm):
    install(llm)
    (token,) = llm.tokenize(b" cat")
    assert complete(llm, logit_bias={token: 100}, max_tokens=2) == " cat cat"


def test_drafts_are_no_part_of_the_history():
    llm = load(draft_model=LlamaPromptLookupDecoding(num_pred_tokens=3))
    install(llm, no_repeat_ngram_size=14)
    prompt = llm.tokenize(PROMPT.encode())
    rows = []
    record = [lambda _, row: rows.append(np.array(row)) or row]
    text = complete(llm, temperature=0, max_tokens=16, logits_processor=record)
    sampler = Sampler(llm.n_vocab(), temperature=0, no_repeat_ngram_size=14, prompt=prompt)
    tokens = [sampler.sample(row) for row in rows]
    assert text == llm.detokenize(tokens).decode()
    assert tokens != [row.argmax() for row in rows]


def test_refusals(llm):
    with pytest.raises(Error, match=r"temperature.*completion call"):
        install(llm, temperature=1)
    with pytest.raises(Error, match="xtc_probability"):
        install(llm, xtc_probability=7)


def test_the_manuals_examples():
    assert manual.run_all("llama_cpp", ("model.gguf", str(MODEL)))
