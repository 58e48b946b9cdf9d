"""A vLLM plug-in: `--logits-processors tokendraw.vllm:LogitsProcessor`.

For a request that names our settings in `extra_args`, it draws the token and leaves only that one
in the row. vLLM then commits exactly what was drawn, with speculation too, so the histories here
advance on the logits' device and never need to be read back.
"""

import logging
from typing import Any

import numpy as np
import torch
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.sample import logits_processor as interface

from tokendraw import _core
from tokendraw._batch import Batch
from tokendraw._sampler import RANDOM_SEED, Sampler
from tokendraw._vllm_request import request_of
from tokendraw._vocabulary import Vocabulary

__all__ = ["LogitsProcessor"]

_logger = logging.getLogger("vllm.tokendraw")

_NOT_OURS = -1
# A device is asked whether a history is full once enough steps have passed, so this makes it rare.
_SPARE_CAPACITY = 4096


class LogitsProcessor(interface.LogitsProcessor):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        speculation = vllm_config.speculative_config
        method = getattr(speculation, "rejection_sample_method", None)
        if method in ("synthetic", "fly"):
            raise ValueError(
                f"rejection_sample_method: {method} accepts tokens that were not drawn"
            )
        if vllm_config.parallel_config.enable_batch_sharded_sampling:
            raise ValueError(
                "enable_batch_sharded_sampling: it moves a request between ranks, so none of them "
                "would see its whole history"
            )
        # This takes a moment, which a request would take from all the others.
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        self._vocabulary = None if tokenizer is None else Vocabulary.from_tokenizer(tokenizer)
        self._states = req_states
        self._most_drafts = 0 if speculation is None else speculation.num_speculative_tokens
        self._batch = Batch.empty(req_states.vocab_size, req_states.max_num_reqs)
        self._admitted: dict[int, Any] = {}
        # The same on every rank that shares a batch.
        self._seeds = np.random.default_rng(
            [
                (vllm_config.model_config.seed or 0) % 2**64,
                vllm_config.parallel_config.data_parallel_index,
            ]
        )
        # By slot: the token that ends the request, should one of its rows fail.
        self._end_tokens = np.full(req_states.max_num_reqs, _NOT_OURS)
        self._device_end_tokens = torch.tensor(self._end_tokens, device=req_states.device)
        self._stale = False

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """vLLM shows no model here, so token ids and texts are checked when the request joins."""
        if (request := request_of(sampling_params)) is not None:
            request["stop_token_ids"] = request.get("stop_token_ids") or [0]
            anything = Vocabulary([""], lambda text: [0])
            try:
                Sampler(_core.MAX_VOCABULARY, request, vocabulary=anything, capacity=0)
            except TypeError as error:
                raise ValueError(str(error)) from None

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        ours = request_of(sampling_params) is not None
        if ours or self._end_tokens[req_idx] != _NOT_OURS:
            del self._batch[req_idx]
            self._admitted.pop(req_idx, None)
            self._end_tokens[req_idx] = _end_token(sampling_params) if ours else _NOT_OURS
            self._stale = True
        if ours:
            self._admitted[req_idx] = sampling_params
        return ours

    def apply_staged_writes(self) -> None:
        for slot, params in self._admitted.items():
            try:
                self._batch[slot] = self._sampler(slot, params)
            except _core.Error as error:
                # An exception here would stop the server. The empty slot ends the request.
                _logger.error("tokendraw ends a request whose settings do not fit: %s", error)
        self._admitted.clear()
        if self._stale:
            self._device_end_tokens.copy_(torch.from_numpy(self._end_tokens))
            self._stale = False

    def _sampler(self, slot: int, params: Any) -> Sampler:
        states = self._states
        prompt_size = int(states.prompt_len.np[slot])
        tokens = states.all_token_ids.gpu[slot, : int(states.prefill_len.np[slot])].cpu()
        longest = states.all_token_ids.gpu.shape[1]
        prompt = tokens[:prompt_size]
        sampler = Sampler(
            states.vocab_size,
            request_of(params),
            vocabulary=self._vocabulary,
            # The placeholders of images can lie past the logits.
            prompt=prompt[(prompt >= 0) & (prompt < states.vocab_size)],
            capacity=min(longest, prompt_size + (params.max_tokens or longest)) + _SPARE_CAPACITY,
        )
        sampler.accept(tokens[prompt_size:])  # a request that resumes has output already
        seed = int(self._seeds.integers(2**63)) if params.seed is None else params.seed % 2**64
        # Given RANDOM_SEED, each rank would choose its own.
        sampler.set_seed(*((0, 1) if seed == RANDOM_SEED else (seed, 0)))
        return sampler

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if (self._end_tokens[ctx.idx_mapping_np] == _NOT_OURS).all():
            return logits
        slots = ctx.expanded_idx_mapping.long()
        end_tokens = self._device_end_tokens[slots]
        ours = (slots >= 0) & (end_tokens != _NOT_OURS)
        # vLLM throws away what it draws in the middle of a prompt.
        live = ours & (ctx.pos + 1 >= self._states.prefill_len.gpu[slots])
        if len(logits) == len(ctx.idx_mapping_np):
            tokens = self._batch.sample(logits, slots=slots.where(live, -1)).long()
        else:
            tokens = self._sample_with_drafts(logits, ctx, slots.where(live, -1))

        tokens = tokens.where(tokens >= 0, end_tokens.clamp(min=0))[:, None]
        untouched = logits.gather(1, tokens)
        logits.masked_fill_(ours[:, None], -torch.inf)
        return logits.scatter_(1, tokens, untouched.masked_fill(ours[:, None], 0))

    def _sample_with_drafts(
        self, logits: torch.Tensor, ctx: Any, slots: torch.Tensor
    ) -> torch.Tensor:
        """A request goes on to its next row only while its drafts are what it drew."""
        n_rows = len(logits)
        depths = ctx.expanded_local_pos
        # Each request's first row, found without waiting for the device.
        rows = torch.argsort((depths != 0).int(), stable=True)[: len(ctx.idx_mapping_np)]
        slots = slots[rows].where(depths[rows] == 0, -1)
        # The spare element takes the writes of requests that have stopped.
        tokens = torch.full((n_rows + 1,), -1, device=logits.device)
        for depth in range(1, self._most_drafts + 2):
            drawn = self._batch.sample(logits[rows], slots=slots).long()
            tokens.scatter_(0, rows.where(slots >= 0, n_rows), drawn)
            rows = (rows + 1).clamp(max=n_rows - 1)
            goes_on = (depths[rows] == depth) & (ctx.input_ids[rows] == drawn) & (drawn >= 0)
            slots = slots.where(goes_on, -1)
        return tokens[:n_rows]


def _end_token(params: Any) -> int:
    if params.eos_token_id is not None:
        return int(params.eos_token_id)
    return int(min(params.stop_token_ids or params.all_stop_token_ids, default=0))
