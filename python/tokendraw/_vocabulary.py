import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence

from tokendraw import _core
from tokendraw._tokenizer import Tokenizer, end_tokens_of, texts_of


class Vocabulary(_core.Vocabulary):
    """A model's token texts, for settings that are given as text, such as DRY's breakers.

    A token's text is what it adds in the middle of an output, with its leading space. `tokenize`
    splits text into tokens and adds no special ones. `end_tokens` end generation.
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
    def from_tokenizer(
        tokenizer: Tokenizer, end_tokens: Iterable[int] | None = None
    ) -> "Vocabulary":
        """From a tokenizer of transformers or vLLM. The last few are remembered.

        `end_tokens` are those at which your loop stops. They default to the tokenizer's ends of a
        text and of a turn.
        """
        if not hasattr(tokenizer, "convert_ids_to_tokens"):
            raise TypeError(
                f"vocabulary: {type(tokenizer).__name__} is not a transformers tokenizer"
            )
        size = len(tokenizer)
        # A model may stop at a token that has no text.
        ends = None if end_tokens is None else tuple(end for end in end_tokens if 0 <= end < size)
        return _from_tokenizer(tokenizer, size, ends)


_texts_of = functools.lru_cache(maxsize=1)(texts_of)


@functools.lru_cache(maxsize=4)
def _from_tokenizer(tokenizer: Tokenizer, size: int, ends: tuple[int, ...] | None) -> Vocabulary:
    def tokenize(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False))

    end_tokens = end_tokens_of(tokenizer) if ends is None else ends
    return Vocabulary(_texts_of(tokenizer, size), tokenize, end_tokens)
