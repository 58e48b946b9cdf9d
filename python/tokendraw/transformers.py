"""Makes a transformers model draw with tokendraw."""

import contextvars
import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from tokendraw import _core
from tokendraw._sampler import Sampler
from tokendraw._settings import Request, canonical, merged
from tokendraw._transformers_rows import Rows

__all__ = ["LogitsProcessor", "install", "uninstall"]

# What tokendraw takes over from a generation config, with the value that turns each off there.
_PENALTIES = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
_WARPERS = (
    *("temperature", "top_h", "top_k", "top_p", "min_p"),
    *("typical_p", "epsilon_cutoff", "eta_cutoff"),
)
# transformers applies these itself, ahead of tokendraw.
_LEFT_TO_TRANSFORMERS = ("bad_words_ids", "min_new_tokens")
# These mean something in greedy decoding too.
_EDIT_STAGES = frozenset(
    {"allowed_token_ids", "logit_bias", "bad_words", "no_repeat_ngram"}
    | {"min_tokens", "thinking_budget", "penalties", "dry"}
)
_LEARNING_STAGES = frozenset({"mirostat_1", "mirostat_2", "adaptive_p"})


def install(
    model: Any, tokenizer: Any = None, request: Request | None = None, **settings: Any
) -> None:
    """From now on `model.generate` draws with tokendraw, and takes its settings as keywords.

    A call's keywords come first, then these settings, then the generation config. The tokenizer
    serves settings that are text, such as DRY's breakers.
    """
    model = _generator(model)
    installed = merged(request, settings)
    _stages(model.config.get_text_config(decoder=True).vocab_size, installed, tokenizer)
    model.generate = functools.partial(_generate, model, tokenizer, installed)
    model._get_logits_processor = functools.partial(_get_logits_processor, model)


def uninstall(model: Any) -> None:
    """Gives the model its own sampling back."""
    for name in ("generate", "_get_logits_processor"):
        vars(_generator(model)).pop(name, None)


class LogitsProcessor(transformers.LogitsProcessor):  # type: ignore[misc]
    """Applies only the stages that the settings turn on, and leaves the draw to transformers.

    Padding is the tokenizer's pad token at the start of a row. Mirostat and adaptive-p learn from
    their own draw, so they leave one token.
    """

    def __init__(
        self, tokenizer: Any = None, request: Request | None = None, **settings: Any
    ) -> None:
        self._tokenizer = tokenizer
        self._settings = merged(request, settings)
        self._learns = bool(
            _stages(_core.MAX_VOCABULARY, self._settings, tokenizer) & _LEARNING_STAGES
        )
        self._rows: Rows | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._rows is None or not self._rows.continues(input_ids) or self._restarts(input_ids):
            pad = None if self._tokenizer is None else self._tokenizer.pad_token_id
            counted = (input_ids != (-1 if pad is None else pad)).cumsum(dim=1) > 0
            self._rows = Rows(input_ids, counted, scores.shape[-1], self._settings, self._tokenizer)
        draws = self._rows.draw(input_ids, scores, processed=not self._learns)
        if draws.processed is None:
            return _only(draws.tokens, scores)
        return draws.processed.to(scores.dtype)

    def _restarts(self, input_ids: torch.Tensor) -> bool:
        return self._rows is not None and input_ids.shape == self._rows.prompts.shape


@dataclasses.dataclass
class _Call:
    """One call of `generate`."""

    model: Any
    tokenizer: Any
    settings: dict[str, Any]
    # By the length of the input: what `output_scores` asks for.
    scores: dict[int, torch.Tensor] = dataclasses.field(default_factory=dict)


_call: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


def _generator(model: Any) -> Any:
    """The model whose methods a wrapper, such as torch.compile's, forwards to."""
    return model._prepare_generation_config.__self__


def _stages(n_vocab: int, settings: Mapping[str, Any], tokenizer: Any) -> set[str]:
    """Refuses bad settings. The real end tokens are known only to a call."""
    request = merged({"stop_token_ids": [0]}, settings)
    return set(Sampler(n_vocab, request, vocabulary=tokenizer, capacity=0).stages)


def _ours(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields.items()
        if name in _core.SETTING_NAMES and name not in _LEFT_TO_TRANSFORMERS
    }


def _generate(
    model: Any, tokenizer: Any, installed: Mapping[str, Any], /, *args: Any, **kwargs: Any
) -> Any:
    if kwargs.get("cache_implementation") == "paged":
        raise _core.Error("cache_implementation: paged generation cannot draw with tokendraw")
    given = _ours(kwargs)
    kwargs = {name: value for name, value in kwargs.items() if name not in given}
    # As in transformers, None turns a setting off.
    off = {canonical(name) for name, value in given.items() if value is None}
    settings = merged(installed, given)
    settings = {name: value for name, value in settings.items() if canonical(name) not in off}
    kwargs |= {name: None for name in (*_PENALTIES, *_WARPERS) if canonical(name) in off}

    config = args[1] if len(args) > 1 else kwargs.get("generation_config")
    do_sample = settings.pop("do_sample", None)
    if kwargs.get("do_sample") is None and getattr(config, "do_sample", None) is None:
        if do_sample is None and _asks_for_sampling(model, settings, tokenizer):
            do_sample = True
        if do_sample is not None:
            kwargs["do_sample"] = do_sample

    call = _Call(model, tokenizer, settings)
    previous = _call.set(call)
    try:
        output = type(model).generate(model, *args, **kwargs)
    finally:
        _call.reset(previous)
    if call.scores and getattr(output, "scores", None):
        first = min(call.scores)
        output.scores = tuple(call.scores[first + step] for step in range(len(output.scores)))
    return output


def _asks_for_sampling(model: Any, settings: Mapping[str, Any], tokenizer: Any) -> bool:
    n_vocab = model.config.get_text_config(decoder=True).vocab_size
    named = {"seed", "temperature"} & set(map(canonical, settings))
    return bool(named or _stages(n_vocab, settings, tokenizer) - _EDIT_STAGES)


def _get_logits_processor(model: Any, /, generation_config: Any, **kwargs: Any) -> Any:
    """Puts a draw last, and has `generate` take the one token that it leaves."""
    build = functools.partial(type(model)._get_logits_processor, model, **kwargs)
    call = _call.get()
    if call is None or call.model is not model:
        return build(generation_config=generation_config)
    if (generation_config.num_beams or 1) > 1:
        raise _core.Error("num_beams: beam search draws no tokens; use tokendraw's LogitsProcessor")

    configured = _ours(vars(generation_config))
    if not generation_config.do_sample:
        configured = {name: configured[name] for name in configured.keys() - _WARPERS}
    ends = {"stop_token_ids": generation_config._eos_token_tensor}
    settings = merged(ends, configured, call.settings, {"do_sample": generation_config.do_sample})

    generation_config.do_sample = False
    rest = copy.copy(generation_config)
    vars(rest).update(_PENALTIES, renormalize_logits=False)
    mask_name = "decoder_attention_mask" if model.config.is_encoder_decoder else "attention_mask"
    draw = _Draw(
        call,
        settings,
        generation_config,
        kwargs["input_ids_seq_length"],
        (kwargs.get("model_kwargs") or {}).get(mask_name),
    )
    return transformers.LogitsProcessorList([*build(generation_config=rest), draw])


@dataclasses.dataclass(eq=False)
class _Draw:
    call: _Call
    settings: Mapping[str, Any]
    config: Any
    prompt_width: int
    attention_mask: torch.Tensor | None
    rows: Rows | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self.rows is None:
            prompts = input_ids[:, : self.prompt_width]
            counted = torch.ones_like(prompts, dtype=torch.bool)
            if (mask := self.attention_mask) is not None:
                counted = mask[:, mask.shape[1] - self.prompt_width :].to(prompts.device) != 0
            self.rows = Rows(prompts, counted, scores.shape[-1], self.settings, self.call.tokenizer)
        wanted = bool(self.config.output_scores and self.config.return_dict_in_generate)
        draws = self.rows.draw(input_ids, scores, processed=wanted)
        if (rows := draws.processed) is not None:
            normalised = self.config.renormalize_logits
            self.call.scores[input_ids.shape[1]] = rows.log_softmax(-1) if normalised else rows
        return _only(draws.tokens, scores)


def _only(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    return torch.full_like(scores, -torch.inf).scatter_(1, tokens.long()[:, None], 0.0)
