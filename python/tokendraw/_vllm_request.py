"""What a vLLM request asks of tokendraw."""

import difflib
import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from tokendraw import _core, _schema
from tokendraw._sampler import Sampler
from tokendraw._settings import canonical, merged
from tokendraw._vocabulary import Vocabulary

Settings: TypeAlias = dict[str, Any]

# Keys of `extra_args` that hold our settings: the client's own, and those from a body's top level.
NESTED, FROM_BODY = "tokendraw", "tokendraw_body"
# Keys of `extra_args` that vLLM itself reads, or the starts of them.
_VLLMS_KEYS = (
    "kv_transfer_params",
    "ec_transfer_params",
    "kv_cache_report_mode",
    "prefix_lm_len",
    "segment_lengths",
    "diffusion_",
)
# Fields of SamplingParams, with the values at which they do nothing.
CUTS = {"top_k": 0, "top_p": 1.0, "min_p": 0.0}
EDITS = {
    "repetition_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "logit_bias": None,
    "allowed_token_ids": None,
    "_bad_words_token_ids": None,
    "min_tokens": 0,
}
_ONLY_VLLMS = {
    "seed": "give it to vLLM, which varies it among a request's n samples",
    "n_probs": "give logprobs to vLLM",
    "logprobs": "give it to vLLM",
    "post_sampling_probs": "start vLLM with --logprobs-mode processed_logprobs",
}
# How like a setting's name another must be to count as a misspelling. "top_n" is not like "top_p".
_LIKENESS = 0.85


def settings_of(params: Any, defaults: Settings) -> Settings:
    """Those that some SamplingParams name in `extra_args`, over the server's."""
    if not params.extra_args:
        return defaults
    extra = dict(params.extra_args)
    nested, from_body = extra.pop(NESTED, None), extra.pop(FROM_BODY, None)
    flat = {name: value for name, value in extra.items() if not name.startswith(_VLLMS_KEYS)}
    ours = meant_for_us(flat)
    try:
        # Other plug-ins' keys may stand beside nested settings. Beside flat ones they are refused.
        given = merged(from_body, flat if ours and nested is None else ours, nested)
    except TypeError as error:
        raise _core.Error(str(error)) from None
    for name, value in given.items():
        setting = canonical(name)
        if setting in _ONLY_VLLMS and (value or setting == "seed"):
            raise _core.Error(f"{name}: {_ONLY_VLLMS[setting]}")
        if setting == "watermark_key" and setting in names_in(defaults):
            raise _core.Error("watermark_key: this server has its own")
    return merged(defaults, {n: v for n, v in given.items() if canonical(n) not in _ONLY_VLLMS})


def meant_for_us(fields: Mapping[str, Any]) -> Settings:
    """Our settings, and misspellings of them, which the parser will refuse."""
    return {name: value for name, value in fields.items() if _is_meant_for_us(name[:64])}


@functools.lru_cache(maxsize=1024)
def _is_meant_for_us(name: str) -> bool:
    if not _core.canonical_name(name):
        return bool(difflib.get_close_matches(name.lower(), _schema.SETTING_NAMES, 1, _LIKENESS))
    # The parser also knows fields that it passes over, or that it knows tokendraw to lack.
    try:
        return not Sampler(1, {name: 12345}, capacity=0).passed_over
    except _core.Error as error:
        return "tokendraw lacks" not in str(error)


def vocabulary_of(tokenizer: Any, generation_config: Mapping[str, Any]) -> Vocabulary | None:
    """Its end tokens are those at which vLLM stops. A server may run without a tokenizer."""
    if tokenizer is None:
        return None
    more = generation_config.get("eos_token_id")
    ends = {tokenizer.eos_token_id, *(more if isinstance(more, list) else [more])} - {None}
    return Vocabulary.from_tokenizer(tokenizer, sorted(ends))


def names_in(settings: Settings) -> set[str]:
    return set(map(canonical, settings))


def check_defaults(defaults: Settings) -> None:
    """A request has a value for each of vLLM's own fields, so a default here could not yield."""
    vllms = names_in({"temperature": 0} | CUTS | EDITS | _ONLY_VLLMS)
    vllms -= {"logit_bias", "allowed_token_ids", "min_tokens"}
    if taken := sorted(names_in(defaults) & vllms):
        raise _core.Error(f"{taken[0]}: vLLM has its own default; see --override-generation-config")


def check_combination(params: Any, settings: Settings, config: Any, is_watermarked: bool) -> None:
    """Refuses settings that something of vLLM's would cancel, or that would cancel it."""
    if params.trace_decode_token_ids is not None:
        raise _core.Error("trace_decode_token_ids replaces the draw, so it takes no other settings")
    names = names_in(settings)
    if config.watermark_config is not None and (taken := names & {"temperature", "do_sample"}):
        raise _core.Error(f"{min(taken)}: give the temperature to vLLM, whose watermark reads it")
    if not is_watermarked:
        return
    if config.speculative_config is not None:
        raise _core.Error("tokendraw's settings cannot join vLLM's watermark under speculation")
    for name in ("watermark_key", "mirostat", "adaptive_target"):
        if name in names:
            raise _core.Error(f"{name} needs tokendraw's own draw, and vLLM's watermark draws")


def edits_of(params: Any) -> Settings:
    """The biases, bans and penalties among vLLM's own fields."""
    edits = {
        name: value
        for name, off in EDITS.items()
        if (value := getattr(params, name)) and value != off
    }
    if bad_words := edits.pop("_bad_words_token_ids", None):
        edits["bad_words_ids"] = bad_words
    if not params.all_stop_token_ids:
        edits.pop("min_tokens", None)
    return edits


def request_of(params: Any, edits: Settings, settings: Settings) -> Settings:
    fields = {name: getattr(params, name) for name in ("temperature", *CUTS)}
    fields |= edits | {"dialect": "vllm", "stop_token_ids": sorted(params.all_stop_token_ids)}
    return merged(fields, settings) if settings else fields


def edits_alone(request: Settings) -> Settings:
    """The request without its temperature, its cuts and the stages that learn."""
    shaping = {"do_sample", "dynatemp_low", "dynatemp_high"} | {
        setting.name
        for setting in _schema.SETTINGS
        if not all(_schema.STAGES[stage].edits for stage in setting.stages)
    }
    return {name: value for name, value in request.items() if canonical(name) not in shaping}
