"""Screened heads for vLLM's model and its drafter, in steps with few rows."""

import dataclasses
import logging
import os
from typing import Any

import torch
from vllm.model_executor.layers.logits_processor import LogitsProcessor

from tokendraw import _core
from tokendraw._batch import Batch
from tokendraw._head import Head
from tokendraw._sampler import Sampler
from tokendraw._vllm_switch import refusal, wraps

HEAD_VARIABLE = "TOKENDRAW_VLLM_HEAD"
CALIBRATION_ROWS = 256

_logger = logging.getLogger("vllm.tokendraw")


@dataclasses.dataclass(frozen=True)
class Projection:
    """What a model has asked its output layer to compute."""

    layer: Any
    lm_head: Any
    hidden: torch.Tensor
    bias: torch.Tensor | None


class ScreenedModel:
    """A model's `compute_logits`, with its output layer left to the draw."""

    def __init__(self, model: Any, probe: torch.Tensor, most_rows: int, is_draft: bool) -> None:
        """Raises Error unless the model's logits are its output layer's, and a Head can be that."""
        self.most_rows = most_rows
        self._model, self._is_draft, self._defers = model, is_draft, False
        self._head: Head | None = None
        self._states: list[torch.Tensor] = []
        for layer in model.modules():
            if type(layer) is LogitsProcessor and not layer.logits_as_input:
                self._watch(layer)
        try:
            asked = self._projection(probe)
        except Exception:  # the model took the projection for a tensor
            asked = None
        if not isinstance(asked, Projection):
            raise _core.Error("the model's logits are not those of a plain output layer")
        if asked.lm_head.tp_size > 1:
            raise _core.Error("the output layer is split over ranks")
        if not type(asked.lm_head.quant_method).__name__.startswith("Unquantized"):
            raise _core.Error("the output layer is quantised")
        self.n_vocab: int = asked.layer.org_vocab_size
        # A screen has less than a byte for each weight.
        self.most_bytes = self.n_vocab * asked.hidden.shape[-1]

        @wraps(model, "load_weights")
        def _forget_screen(original: Any, *arguments: Any, **keywords: Any) -> Any:
            self.forget()
            return original(*arguments, **keywords)

    def _watch(self, layer: Any) -> None:
        @wraps(layer, "forward")
        def _defer(original: Any, *arguments: Any, **keywords: Any) -> Any:
            if not self._defers:
                return original(*arguments, **keywords)
            return Projection(layer, *_operands(*arguments, **keywords))

    def _projection(self, hidden: torch.Tensor) -> Any:
        self._defers = True
        try:
            return self._model.compute_logits(hidden)
        finally:
            self._defers = False

    def forget(self) -> None:
        """For new weights. The screen is made again from the steps that follow."""
        self._head, self._states = None, []

    def rows(self, hidden: torch.Tensor) -> Any:
        """None while there is no screen, or where there are too many rows for it to pay."""
        if self._head is None:
            self._learn(self._projection(hidden))
        if self._head is None or hidden.shape[0] > self.most_rows:
            return None
        return self._head(self._projection(hidden).hidden)

    def _learn(self, asked: Projection) -> None:
        self._states.append(asked.hidden.clone())
        if sum(map(len, self._states)) < CALIBRATION_ROWS:
            return
        layer = asked.layer
        self._head = Head(
            asked.lm_head.weight.data[: self.n_vocab],
            None if asked.bias is None else asked.bias.data[: self.n_vocab],
            torch.cat(self._states).nan_to_num(0, 0, 0),
            scale=layer.scale,
            # vLLM scales after it caps, and a Head before.
            soft_cap=layer.soft_cap and layer.soft_cap * layer.scale,
            draft=self._is_draft,
            threads=torch.get_num_threads(),
        )
        self._states = []
        _logger.info("tokendraw %s with %r.", "drafts" if self._is_draft else "draws", self._head)


def _operands(lm_head: Any, hidden_states: Any, embedding_bias: Any = None) -> tuple[Any, Any, Any]:
    return lm_head, hidden_states, embedding_bias


def screen_models(runner: Any) -> list[ScreenedModel]:
    """The target, and the drafter if it can be screened. None, unless they are asked for."""
    value, config = os.environ.get(HEAD_VARIABLE) or "0", runner.vllm_config
    try:
        if not value.isdecimal():
            raise _core.Error(f"{value!r} is not a number of rows")
        if not (most_rows := int(value)):
            return []
        for name, is_set in {
            "LoRA": config.lora_config,
            "sleep mode": config.model_config.enable_sleep_mode,
            "weight transfer": config.weight_transfer_config,
            "masked_token_ids": getattr(config.model_config, "masked_token_ids", None),
        }.items():
            if is_set:
                raise _core.Error(f"a screen cannot follow {name}")
        probe = _probe(config.model_config, runner.device)
        models = [ScreenedModel(runner.model, probe, most_rows, is_draft=False)]
    except _core.Error as error:
        raise refusal(f"{HEAD_VARIABLE}: {error}") from None
    if hasattr(runner.speculator, "sample_draft"):
        try:
            probe = _probe(config.speculative_config.draft_model_config, runner.device)
            models.append(_screen_drafter(runner.speculator, probe, most_rows))
        except _core.Error as error:
            _logger.warning("tokendraw leaves the drafter's head to vLLM: %s.", error)
    return models


def _probe(model_config: Any, device: torch.device) -> torch.Tensor:
    return torch.zeros(1, model_config.get_hidden_size(), dtype=model_config.dtype, device=device)


def _screen_drafter(speculator: Any, probe: torch.Tensor, most_rows: int) -> ScreenedModel:
    if speculator.draft_logits is not None or speculator.acceptance_estimator is not None:
        raise _core.Error("vLLM reads all of its logits")
    model = ScreenedModel(speculator.model, probe, most_rows, is_draft=True)
    greedy = Batch([Sampler(model.n_vocab, temperature=0)] * most_rows)

    @wraps(speculator, "sample_draft")
    def _draft(original: Any, hidden_states: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        # vLLM captures its graphs before there is a screen.
        is_captured = hidden_states.is_cuda and torch.cuda.is_current_stream_capturing()
        if is_captured or (rows := model.rows(hidden_states)) is None:
            return original(hidden_states, *arguments, **keywords)
        return greedy.draw(rows).tokens.clamp(min=0).long()

    return model
