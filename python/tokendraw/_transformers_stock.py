"""Reads the list of processors that transformers builds for a generation.

Letting it build the list keeps its errors, its order, and whatever a model adds or leaves out.
"""

import copy
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import transformers

from tokendraw._settings import canonical

# The processors that tokendraw replaces, with the field of the config that each comes from.
_PENALTIES = {
    transformers.RepetitionPenaltyLogitsProcessor: "repetition_penalty",
    transformers.NoRepeatNGramLogitsProcessor: "no_repeat_ngram_size",
}
_WARPERS = {
    transformers.TemperatureLogitsWarper: "temperature",
    transformers.TopHLogitsWarper: "top_h",
    transformers.TopKLogitsWarper: "top_k",
    transformers.TopPLogitsWarper: "top_p",
    transformers.MinPLogitsWarper: "min_p",
    transformers.TypicalLogitsWarper: "typical_p",
    transformers.EpsilonLogitsWarper: "epsilon_cutoff",
    transformers.EtaLogitsWarper: "eta_cutoff",
}
_REPLACED = _PENALTIES | _WARPERS
_BEFORE_PENALTIES = (
    transformers.UnbatchedClassifierFreeGuidanceLogitsProcessor,
    transformers.SequenceBiasLogitsProcessor,
    transformers.EncoderRepetitionPenaltyLogitsProcessor,
)
_AFTER_WARPERS = (
    transformers.WatermarkLogitsProcessor,
    transformers.SynthIDTextWatermarkLogitsProcessor,
    transformers.LogitNormalization,
)
_ONLY_BAN = (
    transformers.EncoderNoRepeatNGramLogitsProcessor,
    transformers.MinLengthLogitsProcessor,
    transformers.MinNewTokensLengthLogitsProcessor,
    transformers.NoBadWordsLogitsProcessor,
    transformers.SuppressTokensAtBeginLogitsProcessor,
    transformers.SuppressTokensLogitsProcessor,
)


class StockList(NamedTuple):
    """The list, cut where the penalties and the warpers were, and those as settings."""

    head: list[Any]
    middle: list[Any]
    tail: list[Any]
    settings: dict[str, Any]

    @classmethod
    def read(cls, processors: Sequence[Any], custom: Iterable[Any], config: Any) -> "StockList":
        """The caller's `custom` processors stay as they are, whatever their types."""
        own = set(map(id, custom))
        kinds = [None if id(each) in own else type(each) for each in processors]

        def places(wanted: Container[Any]) -> list[int]:
            return [place for place, kind in enumerate(kinds) if kind in wanted]

        def kept(start: int, stop: int) -> list[Any]:
            return [processors[at] for at in range(start, stop) if kinds[at] not in _REPLACED]

        head_end = min(places(_PENALTIES), default=max(places(_BEFORE_PENALTIES), default=-1) + 1)
        tail_start = min(places([*_WARPERS, *_AFTER_WARPERS]), default=len(kinds))
        tail_start = max(head_end, tail_start)
        fields = (_REPLACED[kind] for kind in kinds if kind in _REPLACED)
        return cls(
            head=kept(0, head_end),
            middle=kept(head_end, tail_start),
            tail=kept(tail_start, len(kinds)),
            settings={canonical(name): getattr(config, name) for name in fields},
        )

    @property
    def middle_only_bans(self) -> bool:
        """If so, penalties give the same row before the middle and after it."""
        return all(type(each) in _ONLY_BAN for each in self.middle)


def relaxed(config: Any, overridden: Iterable[str]) -> Any:
    """A copy from which transformers builds its list even where only tokendraw takes a value.

    It lacks the fields that are `overridden`, and a temperature of 0 or less.
    """
    config = copy.copy(config)
    names = set(overridden)
    for name in (*_REPLACED.values(), "bad_words_ids", "min_new_tokens"):
        if canonical(name) in names and getattr(config, name) is not None:
            setattr(config, name, None)
            if name == "min_new_tokens":
                config.min_length = 0  # `generate` has already derived it from that field.
    for name in ("temperature", "repetition_penalty"):
        if isinstance(value := getattr(config, name), int):
            setattr(config, name, float(value))
    for name in ("temperature", "top_k"):
        if is_not_positive(getattr(config, name)):
            setattr(config, name, None)
    if config.top_h == 0:
        config.top_h = None
    return config


def for_drafts(config: Any, do_sample: bool, with_penalties: bool) -> Any:
    """A copy for an assistant, which builds processors from it beside those that it is given."""
    config = copy.copy(config)
    config.do_sample = do_sample
    if not do_sample:
        # transformers would warn that these are ignored.
        vars(config).update(dict.fromkeys(_WARPERS.values()))
    if not with_penalties:
        config.repetition_penalty, config.no_repeat_ngram_size = 1.0, 0
    return config


def is_not_positive(value: Any) -> bool:
    return isinstance(value, int | float) and value <= 0
