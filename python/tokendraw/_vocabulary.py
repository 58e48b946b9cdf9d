import functools
import operator
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from tokendraw import _core

# One of transformers.
Tokenizer: TypeAlias = Any


class Vocabulary(_core.Vocabulary):
    """A model's token texts, for settings that are given as text, such as DRY's breakers.

    `tokenize` splits text into tokens and adds no special ones. `end_tokens` end generation.
    """

    def __init__(
        self,
        texts: Iterable[str | bytes],
        tokenize: Callable[[str], Sequence[int]],
        end_tokens: Iterable[int] = (),
    ) -> None:
        # The collector cannot see into the extension, so that holds no strong reference.
        self._tokenize = tokenize
        owner = weakref.proxy(self)
        super().__init__(
            [text.encode() if isinstance(text, str) else text for text in texts],
            # A breaker's tail can start inside a character.
            lambda text: list(map(operator.index, owner._tokenize(text.decode(errors="replace")))),
            list(end_tokens),
        )

    @staticmethod
    def from_tokenizer(tokenizer: Tokenizer) -> "Vocabulary":
        """From a tokenizer of transformers or vLLM. The last few are remembered."""
        if not hasattr(tokenizer, "convert_ids_to_tokens"):
            raise TypeError(
                f"vocabulary: {type(tokenizer).__name__} is not a transformers tokenizer"
            )
        return _from_tokenizer(tokenizer, len(tokenizer))


@functools.lru_cache(maxsize=4)
def _from_tokenizer(tokenizer: Tokenizer, size: int) -> Vocabulary:
    def tokenize(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    # vLLM's own tokenizers neither clean up spaces nor take this option.
    cleans_up = getattr(tokenizer, "clean_up_tokenization_spaces", False)
    options = {"clean_up_tokenization_spaces": False} if cleans_up else {}

    def decode(tokens: list[int]) -> str:
        return str(tokenizer.decode(tokens, **options))

    # Decoders drop the space at the start of a text, so each token follows another.
    lead = tokenize("a")
    skipped = len(decode(lead))
    texts: list[str | bytes] = []
    for token in range(size):
        text = decode([*lead, token])[skipped:]
        pieces = []
        if "\ufffd" in text:
            # Without the option, vLLM 0.32's tokenizer for Mistral gives no bytes.
            pieces = tokenizer.convert_ids_to_tokens([token], skip_special_tokens=True)
        texts.append(b"".join(map(_bytes_of, pieces)) or text)
    end = tokenizer.eos_token_id
    return Vocabulary(texts, tokenize, [] if end is None else [end])


# Byte-level BPE spells printable bytes as themselves, and the rest as characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_OF_LETTER = {0x100 + rank: byte for rank, byte in enumerate(_UNPRINTABLE)}


def _bytes_of(piece: str | bytes) -> bytes:
    """The bytes of a token that holds part of a character, or none where it has no such form."""
    if isinstance(piece, bytes):
        return piece
    if single := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(single[1])
    return piece.translate(_BYTE_OF_LETTER).encode("latin-1", errors="ignore")
