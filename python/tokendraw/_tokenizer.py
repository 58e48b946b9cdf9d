"""Reads the tokens' texts and the end tokens from a tokenizer of transformers or vLLM."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

# One of transformers.
Tokenizer: TypeAlias = Any


def texts_of(tokenizer: Tokenizer, size: int) -> list[bytes]:
    """The bytes that each token adds in the middle of a text."""
    added = getattr(tokenizer, "added_tokens_decoder", {})
    decode = _decoder_of(tokenizer)
    # Decoders drop the space at the start of a text, so each token follows another.
    lead = tokenizer.encode("a", add_special_tokens=False)
    skipped = len(decode(lead))
    texts = []
    # Where some ids are unused, the last ones lie beyond the count of tokens.
    for token in range(max(size, max(added, default=0) + 1)):
        text = decode([*lead, token])[skipped:]
        pieces = []
        if "\ufffd" in text:
            # Without the option, vLLM 0.32's tokenizer for Mistral gives no bytes.
            pieces = tokenizer.convert_ids_to_tokens([token], skip_special_tokens=True)
        texts.append(b"".join(map(_bytes_of, pieces)) or text.encode())
    # A decoder may put a space before a control token's name, or change its letters.
    for token, each in added.items():
        if each.special:
            texts[token] = each.content.encode()
    return texts


def _decoder_of(tokenizer: Tokenizer) -> Callable[[list[int]], str]:
    """A function from tokens to their text, with the spaces as they are."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        # vLLM's own tokenizers neither clean up spaces nor take this option.
        cleans_up = getattr(tokenizer, "clean_up_tokenization_spaces", False)
        options = {"clean_up_tokenization_spaces": False} if cleans_up else {}
        return lambda tokens: tokenizer.decode(tokens, **options)
    if type(backend.decoder).__name__ == "WordPiece":
        # This decoder has a clean-up of its own.
        plain = type(backend.decoder)(backend.decoder.prefix, cleanup=False)
        return lambda tokens: plain.decode([backend.id_to_token(token) or "" for token in tokens])
    # Most of the time in transformers' `decode` goes on the Python around this call.
    return lambda tokens: backend.decode(tokens, skip_special_tokens=False)


# Byte-level BPE spells printable bytes as themselves, and the rest as characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_OF_LETTER = {0x100 + rank: byte for rank, byte in enumerate(_UNPRINTABLE)}


def _bytes_of(piece: str | bytes) -> bytes:
    """The bytes of a token that holds part of a character, or none where it has no such form."""
    if isinstance(piece, bytes):
        return piece
    if single := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(single[1])
    try:
        return piece.translate(_BYTE_OF_LETTER).encode("latin-1")
    except UnicodeEncodeError:
        return b""


# A tokenizer names one end token. llama.cpp knows a model's others by these names: the ends of a
# text, of a turn or a tool call, and of a file in code completion.
_END_NAMES = (
    *("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>"),  # noqa: RUF001
    *("<|im_end|>", "<|ifm|im_end|>", "<|end|>", "<|eot|>", "<|eot_id|>", "<|eom_id|>", "<EOT>"),
    *("_<EOT>", "[EOT]", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "[e~["),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>"),
    *("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>"),
    *("<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>", "<|plamo:file_separator|>"),
)


def end_tokens_of(tokenizer: Tokenizer) -> list[int]:
    """The tokens that end generation, as they would in the model's GGUF."""
    added = getattr(tokenizer, "added_tokens_decoder", {})
    ends = {each.content: token for token, each in added.items() if each.content in _END_NAMES}
    # In these chat formats the output goes on after a message's end.
    if ends.keys() & {"<|call|>", "<|calls|>"} and ends.keys() & {"<|return|>", "<|flush|>"}:
        ends.pop("<|end|>", None)
    # Gemma has this one as a tag of HTML.
    if "<|tool_response>" in ends:
        ends.pop("</s>", None)
    return sorted({*ends.values(), tokenizer.eos_token_id} - {None})
