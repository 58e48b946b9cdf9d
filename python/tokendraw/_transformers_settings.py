"""Sorts settings by who reads them, and by where they run among transformers' processors."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import torch
import transformers

from tokendraw import _core, _schema
from tokendraw._sampler import Sampler
from tokendraw._settings import Request, canonical, merged
from tokendraw._tokenizer import Tokenizer
from tokendraw._vocabulary import Vocabulary

# Settings under their canonical names, so that one can be looked up.
Settings: TypeAlias = dict[str, Any]

LEARNING_STAGES = frozenset(stage.name for stage in _schema.STAGES.values() if stage.learns)

# The settings that turn on a stage which means something only in sampling.
SHAPING = frozenset(
    setting.name
    for setting in _schema.SETTINGS
    if setting.turns_on and not _schema.STAGES[setting.stages[0]].edits
)

# Whisper reads `forced_decoder_ids` from its config, to make the prompt.
_GENERATION_FIELDS = frozenset(vars(transformers.GenerationConfig())) | {"forced_decoder_ids"}
# A request takes these in other engines' spelling, so `SETTING_NAMES` lacks them.
_TRANSLATED = frozenset(
    {"bad_words", "logprobs", "reasoning_budget_message"}
    | {"reasoning_budget_start_tag", "reasoning_budget_end_tag", "reasoning_budget_end_tags"}
)
_NESTING = ("extra_body", "extra_args", "vllm_xargs")


def is_ours(name: str) -> bool:
    """Whether tokendraw knows a keyword of `generate` and transformers does not."""
    return (name in _schema.SETTING_NAMES or name in _TRANSLATED) and name not in _GENERATION_FIELDS


def ours(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that only tokendraw knows, among those that are set."""
    return {name: value for name, value in fields.items() if is_ours(name) and value is not None}


def without(settings: Mapping[str, Any], names: Iterable[str]) -> Settings:
    dropped = set(map(canonical, names))
    return {name: value for name, value in settings.items() if canonical(name) not in dropped}


def vocabulary_size(model: Any) -> int:
    """The width of the logits where the config gives it, and otherwise the widest there can be."""
    config = getattr(model, "config", None)
    if isinstance(config, transformers.PreTrainedConfig):
        config = config.get_text_config(decoder=True)
    return int(getattr(config, "vocab_size", None) or _core.MAX_VOCABULARY)


def stages(n_vocab: int, tokenizer: Tokenizer | None, settings: Mapping[str, Any]) -> set[str]:
    """The stages that are on, in either phase. Bad settings raise."""
    # Only a call knows the model's end tokens, so any token stands in for them.
    request = merged({"dialect": "transformers"}, with_end_tokens(settings, [0]))
    parsed = Sampler(n_vocab, request, vocabulary=tokenizer, capacity=0)._request
    return {*parsed.stages, *(parsed.post_thinking.stages if parsed.post_thinking else ())}


def checked(n_vocab: int, tokenizer: Tokenizer | None, *layers: Request | None) -> Settings:
    """Merges the layers, of which the last wins, and refuses bad settings."""
    given = merged(*map(_flattened, layers))
    if not given:
        return {}
    stages(n_vocab, tokenizer, given)
    settings = {canonical(name): value for name, value in given.items()}
    if settings.get("n_probs") or settings.get("logprobs"):
        warnings.warn(
            "n_probs: transformers has no place to report them; pass output_scores=True",
            stacklevel=3,
        )
    return without(settings, ("n_probs", "logprobs", "post_sampling_probs"))


def with_end_tokens(settings: Mapping[str, Any], end_tokens: list[int]) -> Settings:
    """Joins the model's end tokens to the stop tokens, which neither list may replace."""
    joined = [*end_tokens, *stop_tokens(settings)]
    return without(settings, ("stop_token_ids", "eos_token_id")) | {"stop_token_ids": joined}


def vocabulary_ending_at(tokenizer: Any, end_tokens: list[int]) -> Vocabulary | None:
    """transformers stops only at these tokens, whatever others the tokenizer has for an end."""
    if tokenizer is None or isinstance(tokenizer, Vocabulary):
        return tokenizer
    return Vocabulary.from_tokenizer(tokenizer, end_tokens)


def stop_tokens(settings: Mapping[str, Any]) -> list[Any]:
    names = {canonical("stop_token_ids"), canonical("eos_token_id")}
    lists = (value for name, value in settings.items() if canonical(name) in names)
    return [token for tokens in lists for token in as_list(tokens)]


def as_list(tokens: Any) -> list[Any]:
    """transformers and tokendraw both take one token wherever they take several."""
    if tokens is None:
        return []
    if hasattr(tokens, "tolist"):
        return list(torch.as_tensor(tokens).flatten().tolist())
    return list(tokens) if isinstance(tokens, list | tuple | range | set | frozenset) else [tokens]


def split_penalties(settings: Settings, has_penalties: bool) -> tuple[Settings, Settings]:
    """The settings that run at the place of transformers' own penalties, and the others.

    Biases go with the penalties, if there are any, because a penalty scales the biased logit.
    """
    prefixes = ("no_repeat_ngram_", "repeat_", "penal", "frequency_penalty", "presence_penalty")
    biases = ("logit_bias", "sequence_bias") if has_penalties else ()
    return _split(settings, (*prefixes, *biases))


def split_learning(settings: Settings) -> tuple[Settings, Settings]:
    """The settings that belong with the draw, as they learn from it or mark it, and the others."""
    learning, others = _split(settings, ("mirostat", "adaptive_", "watermark_"))
    if "samplers" in settings and "adaptive_target" in learning:
        # The list decides whether adaptive-p runs at all.
        learning["samplers"] = settings["samplers"]
    return learning, others


def _split(settings: Settings, prefixes: tuple[str, ...]) -> tuple[Settings, Settings]:
    chosen = {name: value for name, value in settings.items() if name.startswith(prefixes)}
    others = without(settings, chosen)
    return chosen | {name: settings[name] for name in settings.keys() & {"dialect"}}, others


def _flattened(layer: Request | None) -> dict[str, Any]:
    """Lifts nested fields, so that they take part in deciding which layer wins."""
    fields = merged(layer)
    for name in [name for name in fields if canonical(name) in _NESTING]:
        # Where a name occurs twice, the parser gets both and refuses them if they differ.
        if isinstance(nested := fields[name], Mapping) and not fields.keys() & nested.keys():
            del fields[name]
            fields |= nested
    return fields
