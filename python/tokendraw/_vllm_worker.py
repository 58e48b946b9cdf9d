"""Hooks in vLLM's V2 model runner and its samplers. They act only where tokendraw is asked for.

vLLM's own sampler object stays, since the runner and the drafters read its state.
"""

import functools
import inspect
import logging
from typing import Any

from vllm.platforms import current_platform
from vllm.v1.worker.gpu.model_runner import GPUModelRunner
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

from tokendraw._vllm_direct import DirectSteps
from tokendraw._vllm_head import ScreenedModel, screen_models
from tokendraw._vllm_roster import Roster
from tokendraw._vllm_shared import SharedSteps
from tokendraw._vllm_switch import check_config, is_asked_for, is_switched_on, refusal, wraps

_logger = logging.getLogger("vllm.tokendraw")


class Marker(LogitsProcessor):  # type: ignore[misc]
    """Among a sampler's logits processors it asks for tokendraw, and itself does nothing."""

    def __init__(self, vllm_config: Any, *states: Any) -> None:
        check_config(vllm_config, current_platform)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        return False

    def apply(self, logits: Any, ctx: Any) -> Any:
        return logits


class Plugin:
    def __init__(self, sampler: Any, config: Any, has_other_processors: bool) -> None:
        self.roster = Roster(sampler, config, has_other_processors)
        self.direct = DirectSteps(sampler, self.roster)
        self.shared = SharedSteps(sampler, self.roster)
        self.screened: list[ScreenedModel] = []  # the target, then the drafter


def plugin_of(sampler: Any) -> Plugin | None:
    return getattr(sampler, "tokendraw", None)


@wraps(Sampler, "__init__")
def _attach(original: Any, sampler: Any, *arguments: Any, **keywords: Any) -> None:
    original(sampler, *arguments, **keywords)
    given = inspect.signature(original).bind(sampler, *arguments, **keywords).arguments
    markers = [isinstance(each, Marker) for each in given.get("custom_logits_processors", ())]
    if is_switched_on() or any(markers):
        check_config(given["vllm_config"], current_platform)
        sampler.tokendraw = Plugin(sampler, given["vllm_config"], not all(markers))
        served = "every request" if is_switched_on() else "the requests that name its settings"
        _logger.info("tokendraw samples for %s.", served)


@wraps(Sampler, "add_request")
def _add_request(original: Any, sampler: Any, slot: int, params: Any) -> None:
    if plugin := plugin_of(sampler):
        plugin.direct.forget_lineup()
        plugin.roster.add_request(functools.partial(original, sampler), slot, params)
    else:
        original(sampler, slot, params)


@wraps(Sampler, "__call__")
def _step(original: Any, sampler: Any, logits: Any, batch: Any) -> Any:
    if not (plugin := plugin_of(sampler)):
        return original(sampler, logits, batch)
    if plugin.direct.lineup(batch).is_direct:
        return plugin.direct.sample(logits, batch)
    return plugin.shared.run(lambda: original(sampler, logits, batch), batch)


@wraps(Sampler, "sample")
def _draw(original: Any, sampler: Any, *arguments: Any, **keywords: Any) -> Any:
    if plugin := plugin_of(sampler):
        return plugin.shared.sample(original, *arguments, **keywords)
    return original(sampler, *arguments, **keywords)


@wraps(RejectionSampler, "__call__")
def _step_with_drafts(original: Any, verifier: Any, logits: Any, batch: Any, *rest: Any) -> Any:
    """`rest` has the drafter's logits, and in older releases the rows of invalid drafts."""
    if not (plugin := plugin_of(verifier.sampler)):
        return original(verifier, logits, batch, *rest)
    if plugin.direct.lineup(batch).is_direct and not verifier.sampler.return_sampling_mask:
        invalid = rest[1] if len(rest) > 1 else None
        return plugin.direct.verify(logits, batch, invalid)
    return plugin.shared.run(lambda: original(verifier, logits, batch, *rest), batch)


@wraps(RejectionSampler, "_verify")
def _verify(original: Any, verifier: Any, *arguments: Any) -> Any:
    if plugin := plugin_of(verifier.sampler):
        return plugin.shared.verify(original, verifier, *arguments)
    return original(verifier, *arguments)


@wraps(GPUModelRunner, "sample")
def _sample(original: Any, runner: Any, hidden_states: Any, batch: Any, grammar: Any) -> Any:
    """Leaves to the draw a grammar's masks, which vLLM would write into the logits, and the head.

    vLLM's raw log-probabilities are those of the masked row, so a step that reports them is its.
    """
    plugin = plugin_of(runner.sampler)
    has_grammar = grammar is not None and grammar.structured_output_request_ids
    if (
        plugin is None
        or not (has_grammar or plugin.screened)
        or not (lineup := plugin.direct.lineup(batch)).is_direct
        or (lineup.report and lineup.report.kind)
        or (has_grammar and batch.num_draft_tokens_per_req is not None)
        or (batch.num_draft_tokens and lineup.report)
    ):
        return original(runner, hidden_states, batch, grammar)
    hidden = hidden_states[batch.logits_indices]
    if not plugin.screened or (rows := plugin.screened[0].rows(hidden)) is None:
        project = getattr(runner.model_state, "compute_sample_logits", runner.model.compute_logits)
        rows = project(hidden)
        if (banned := getattr(runner, "masked_token_ids", None)) is not None:
            rows.index_fill_(-1, banned, float("-inf"))
    if batch.num_draft_tokens:
        output = plugin.direct.verify(rows, batch, None)
    else:
        masks = plugin.direct.grammar_masks(batch, grammar) if has_grammar else None
        output = plugin.direct.sample(rows, batch, masks)
    return output, output.num_sampled, output.num_rejected


def _prepared_plugin(runner: Any) -> Plugin | None:
    """Once the model is loaded. With the processor form, these hooks come during the load."""
    sampler = runner.sampler
    plugin = plugin_of(sampler)
    if plugin is None and (sampler is None or not is_asked_for(runner.vllm_config)):
        return None
    if plugin is None or type(sampler).__call__ is not Sampler.__call__:
        raise refusal(f"this model has a sampler of its own, {type(sampler).__name__}")
    plugin.screened = plugin.screened or screen_models(runner)
    return plugin


@wraps(GPUModelRunner, "profile_run")
def _reserve_memory(original: Any, runner: Any, *arguments: Any, **keywords: Any) -> Any:
    if plugin := _prepared_plugin(runner):
        screens = sum(model.most_bytes for model in plugin.screened)
        if size := plugin.roster.sequences.reserve(screens):
            _logger.info("tokendraw keeps %d MiB of memory.", size >> 20)
    return original(runner, *arguments, **keywords)


@wraps(GPUModelRunner, "initialize_kv_cache")
def _release_memory(original: Any, runner: Any, *arguments: Any, **keywords: Any) -> Any:
    if (plugin := _prepared_plugin(runner)) and not keywords.get("is_profiling"):
        plugin.roster.sequences.release()
    return original(runner, *arguments, **keywords)


@wraps(GPUModelRunner, "reload_weights")
def _forget_screens(original: Any, runner: Any, *arguments: Any, **keywords: Any) -> Any:
    for model in plugin.screened if (plugin := plugin_of(runner.sampler)) else ():
        model.forget()
    return original(runner, *arguments, **keywords)
