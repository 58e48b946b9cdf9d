"""Hooks in vLLM's front end, where a bad request can still be refused with a reason."""

import copy
from typing import Any

from vllm import SamplingParams
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.exceptions import VLLMValidationError
from vllm.platforms import current_platform
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.engine.input_processor import InputProcessor

from tokendraw import _core
from tokendraw import _vllm_request as requests
from tokendraw._sampler import Sampler
from tokendraw._vllm_switch import (
    SWITCH,
    check_config,
    is_asked_for,
    refusal,
    server_defaults,
    wraps,
)
from tokendraw._vocabulary import Vocabulary


def parse(
    params: Any, settings: requests.Settings, n_vocab: int, vocabulary: Vocabulary | None
) -> None:
    """Raises Error where the settings are bad."""
    request = requests.request_of(params, {}, settings)
    # vLLM adds the model's end tokens later.
    request["stop_token_ids"] = request.get("stop_token_ids") or [0]
    try:
        Sampler(n_vocab, request, vocabulary=vocabulary, capacity=0)
    except _core.Error:
        raise
    except Exception as error:  # a tokenizer may raise anything
        raise _core.Error(f"{type(error).__name__}: {error}") from None


def _check(
    params: Any, settings: requests.Settings, config: Any, tokenizer: Any, is_watermarked: bool
) -> None:
    requests.check_combination(params, settings, config, is_watermarked)
    parse(
        params,
        settings,
        config.model_config.get_vocab_size(),
        requests.vocabulary_of(tokenizer, {}),
    )


@wraps(EngineArgs, "create_engine_config")
def _check_at_start(original: Any, *arguments: Any, **keywords: Any) -> Any:
    config = original(*arguments, **keywords)
    if is_asked_for(config):
        try:
            check_config(config, current_platform)
        except _core.Error as error:
            raise refusal(str(error)) from None
        try:
            if defaults := server_defaults():
                requests.check_defaults(defaults)
                tokenizer = cached_tokenizer_from_config(config.model_config)
                _check(SamplingParams(), defaults, config, tokenizer, bool(config.watermark_config))
        except _core.Error as error:
            raise refusal(f"{SWITCH}: {error}") from None
    return config


@wraps(InputProcessor, "__init__")
def _read_vocabulary(original: Any, processor: Any, *arguments: Any, **keywords: Any) -> None:
    """It is remembered. Reading it takes seconds, for which the first request would wait."""
    original(processor, *arguments, **keywords)
    if is_asked_for(processor.vllm_config):
        requests.vocabulary_of(processor.tokenizer, {})


@wraps(InputProcessor, "_validate_params")
def _check_on_admission(original: Any, processor: Any, params: Any, *arguments: Any) -> Any:
    config = processor.vllm_config
    if not (isinstance(params, SamplingParams) and is_asked_for(config)):
        return original(processor, params, *arguments)
    shown = params
    if config.model_config.return_sampling_mask and params.top_k <= 0:
        # vLLM asks for a top_k to keep masks small, but returns them at any size.
        shown = copy.copy(params)
        shown.top_k = 1
    is_watermarked = original(processor, shown, *arguments)
    try:
        if settings := requests.settings_of(params, server_defaults()):
            _check(params, settings, config, processor.tokenizer, bool(is_watermarked))
    except _core.Error as error:
        raise VLLMValidationError(str(error)) from None
    return is_watermarked


class _Unlogged(dict[str, Any]):
    """`extra_args` that may hold a key. vLLM can log a request's parameters."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "..."))


def _take_top_level_settings(original: Any, body: Any, *arguments: Any, **keywords: Any) -> Any:
    params = original(body, *arguments, **keywords)
    if ours := requests.meant_for_us(body.model_extra or {}):
        params.extra_args = (params.extra_args or {}) | {requests.FROM_BODY: ours}
    if params.extra_args and "watermark" in repr(params.extra_args).lower():
        params.extra_args = _Unlogged(params.extra_args)
    return params


for _body in (ChatCompletionRequest, CompletionRequest, ResponsesRequest):
    wraps(_body, "to_sampling_params")(_take_top_level_settings)
