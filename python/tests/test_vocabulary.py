"""Text in settings, with the tokenizers of transformers."""

import numpy as np
import pytest
import tokenizers
import transformers

from tokendraw import Sampler, Vocabulary, _core

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def spelling_of(vocabulary, text):
    sampler = Sampler(len(vocabulary), vocabulary=vocabulary, xtc_protected_tokens=[text])
    return _core.changed_settings(sampler._request)["xtc_protected_tokens"]


def banned(vocabulary, **settings):
    sampler = Sampler(len(vocabulary), vocabulary=vocabulary, **settings)
    draw = sampler.draw(np.zeros(len(vocabulary), np.float32), processed=True)
    return np.flatnonzero(draw.processed < 0).tolist()


def byte_fallback():
    """A small tokenizer of Llama's kind, which puts a space before a text."""
    merges = [("t", "h"), ("th", "e"), ("▁", "the"), ("▁", ","), ("a", "\ufffd")]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += [*"▁athe,\ufffd", *map("".join, merges)]
    return transformers.LlamaTokenizer({piece: at for at, piece in enumerate(pieces)}, merges)


@pytest.fixture(scope="module", params=[SMOLLM2, "byte fallback"])
def tokenizer(request):
    if request.param == "byte fallback":
        return byte_fallback()
    return transformers.AutoTokenizer.from_pretrained(request.param)


@pytest.mark.parametrize(
    "form", ["\n", "the", " the", "  a ,\n", "霧🦙", "a\ufffd", "{}", "a {} the{}the"]
)
def test_a_text_is_spelt_exactly(tokenizer, form):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    text = form.replace("{}", tokenizer.eos_token)
    tokens = spelling_of(vocabulary, text)
    assert b"".join(map(vocabulary.text, tokens)) == text.encode()
    assert list(tokens).count(tokenizer.eos_token_id) == form.count("{}")


def test_a_bad_word_is_banned_with_and_without_its_space(tokenizer):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    texts = map(vocabulary.text, banned(vocabulary, bad_words=["the", "\n"]))
    assert set(texts) - {b" \n"} == {b"the", b" the", b"\n"}


def test_a_breaker_in_byte_tokens_ends_a_repeat(tokenizer):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    prompt = tokenizer.encode("a 霧 the a 霧", add_special_tokens=False)
    settings = {"prompt": prompt, "dry_multiplier": 1}
    assert banned(vocabulary, dry_sequence_breakers=["霜"], **settings)
    assert not banned(vocabulary, dry_sequence_breakers=["霧"], **settings)


def test_word_pieces_keep_their_spaces():
    pieces = ["[UNK]", "[SEP]", "a", ".", "##s"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({p: i for i, p in enumerate(pieces)})
    )
    backend.decoder = tokenizers.decoders.WordPiece()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, sep_token="[SEP]")
    texts = map(Vocabulary.from_tokenizer(tokenizer).text, range(1, 5))
    assert list(texts) == [b"[SEP]", b" a", b" .", b"s"]


@pytest.mark.parametrize(
    ("added", "ends"),
    [
        (["<|im_start|>", "<|im_end|>", "<|end|>"], ["</s>", "<|im_end|>", "<|end|>"]),
        (["<|end|>", "<|return|>", "<|call|>"], ["</s>", "<|return|>", "<|call|>"]),
    ],
)
def test_end_tokens_are_known_by_name(added, ends):
    tokenizer = byte_fallback()
    tokenizer.add_tokens(added, special_tokens=True)
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert banned(vocabulary, ignore_eos=True) == tokenizer.convert_tokens_to_ids(ends)
