"""A model's GGUF and its tokenizer in transformers give one vocabulary."""

import os
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
import transformers
from transformers.tokenization_utils_base import generate_merges

from tokendraw import Sampler, Vocabulary
from tokendraw.llama_cpp import vocabulary_of

CACHE = Path(__file__).parents[3] / ".cache"
REAL = CACHE / f"llama-source-{llama_cpp.__version__}" / "models"
TEXTS = ["\n", "the", " the", "unbelievably", "a  b\n\n", " , ", "霧", "🦙", "x\ty"]


def load(path):
    return llama_cpp.Llama(os.fspath(path), vocab_only=True, verbose=False)


def from_the_hub(name):
    llm = load(CACHE / "models" / f"{name.replace('/', '--')}.gguf")
    return llm, transformers.AutoTokenizer.from_pretrained(name)


def from_the_pieces(name):
    """Llama's own tokenizer needs a licence, so this makes it from the GGUF's pieces and scores."""
    llm = load(REAL / f"ggml-vocab-{name}.gguf")
    ids = {llm._model.token_get_text(token): token for token in range(llm.n_vocab())}
    scores = {piece: llm._model.token_get_score(token) for piece, token in ids.items()}
    return llm, transformers.LlamaTokenizer(vocab=ids, merges=generate_merges(ids, scores))


def processed(vocabulary, **settings):
    sampler = Sampler(len(vocabulary), vocabulary=vocabulary, **settings)
    return sampler.draw(np.zeros(len(vocabulary), np.float32), processed=True).processed


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (from_the_hub, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        (from_the_hub, "openai-community/gpt2"),
        (from_the_pieces, "llama-spm"),
    ],
)
def test_texts_end_tokens_and_settings_are_alike(make, name):
    llm, tokenizer = make(name)
    gguf, other = vocabulary_of(llm), Vocabulary.from_tokenizer(tokenizer)
    tokens = range(len(gguf))
    assert list(map(other.text, tokens)) == list(map(gguf.text, tokens))
    control = tokenizer.eos_token
    requests = [{"ignore_eos": True}, {"bad_words": ["the", "\n", control]}]
    requests += [{"logit_bias": {text: 1}} for text in [*TEXTS, control, f"a{control}the\n"]]
    for request in requests:
        logits = processed(gguf, **request)
        assert logits.any(), request
        assert np.array_equal(processed(other, **request), logits), request
