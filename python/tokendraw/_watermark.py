"""The test for the mark that `watermark_key` leaves."""

from typing import NamedTuple

from tokendraw import _core
from tokendraw._arrays import Tokens, host_ints
from tokendraw._settings import as_json
from tokendraw._tokenizer import Tokenizer
from tokendraw._vocabulary import Vocabulary


class Detection(NamedTuple):
    p_value: float  # the chance that text which was written without the key scores this much
    log10_p_value: float  # finite even where p_value underflows
    score: float  # without the mark, n_scored on average
    n_scored: int  # all the tokens but the first four, and those whose context came earlier


def detect(
    tokens: Tokens | str,
    *,
    watermark_key: int | str,
    vocabulary: Vocabulary | Tokenizer | None = None,
) -> Detection:
    """Tests token ids for the key's mark, or a text, which needs the model's `vocabulary`."""
    key = _core.watermark_key_in(as_json({"watermark_key": watermark_key}))
    if not isinstance(tokens, str):
        return Detection(*_core.detect(host_ints("tokens", tokens), key))
    if vocabulary is None:
        raise _core.Error("vocabulary: text needs the tokenizer of the model that wrote it")
    if not isinstance(vocabulary, Vocabulary):
        vocabulary = Vocabulary.from_tokenizer(vocabulary)
    return Detection(*_core.detect_text(tokens, vocabulary, key))
