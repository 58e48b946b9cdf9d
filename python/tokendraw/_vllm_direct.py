"""Steps that need nothing of vLLM's sampler: the model's logits are read once, where they lie."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from vllm.utils import torch_utils
from vllm.v1.worker.gpu.input_batch import get_num_sampled_and_rejected
from vllm.v1.worker.gpu.sample.output import SamplerOutput
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import gather_draft_sampled

from tokendraw._details import LogProbs
from tokendraw._vllm_calls import Drafts, Report, Results, run
from tokendraw._vllm_outputs import KeptLists, Outcome, Scores
from tokendraw._vllm_roster import Roster
from tokendraw._vllm_sequences import ragged_drafts


def upload(array: Any, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the host does not wait."""
    return torch_utils.async_tensor_h2d(array, device=device)


def draws_now(sampler: Any, slots: Any, lengths: Any) -> Any:
    """vLLM also asks for a token in the middle of a prompt, and throws that away."""
    return lengths[: len(slots)] >= sampler.req_states.prefill_len.np[slots]


class Lineup(NamedTuple):
    """What follows from a step's requests. It is kept, since most steps have those of the last."""

    key: bytes
    is_direct: bool
    report: Report | None
    slots: torch.Tensor  # int32
    ones: torch.Tensor
    zeros: torch.Tensor


class Constants(NamedTuple):
    ones: torch.Tensor
    zeros: torch.Tensor
    full_lengths: torch.Tensor
    lowest_token: torch.Tensor  # int64, as vLLM's tokens are


class DirectSteps:
    """`batch` is vLLM's InputBatch."""

    def __init__(self, sampler: Any, roster: Roster) -> None:
        self._sampler, self._roster, self._batch = sampler, roster, roster.sequences.batch
        self._kind: LogProbs = "final" if sampler.logprobs_mode == "processed_logprobs" else "raw"
        states = sampler.req_states
        self._device, self._most_drafts = states.device, states.num_speculative_steps
        self._lineup: Lineup | None = None

    @functools.cached_property
    def _constants(self) -> Constants:
        """Made at the first step. What is made while the model loads, a deep sleep discards."""
        size = self._sampler.req_states.max_num_reqs
        ones = torch.ones(size, dtype=torch.int32, device=self._device)
        return Constants(ones, ones * 0, ones * self._most_drafts, ones[:1].long() * 0)

    def forget_lineup(self) -> None:
        self._lineup = None

    def lineup(self, batch: Any) -> Lineup:
        slots = batch.idx_mapping_np
        if self._lineup is None or self._lineup.key != slots.tobytes():
            top = int(self._sampler.sampling_states.num_logprobs[slots].max())
            kept = int(self._roster.most_kept[slots].max())
            report = Report(self._kind if top >= 0 else None, max(top, 0), kept)
            self._lineup = Lineup(
                slots.tobytes(),
                bool(self._roster.is_direct[slots].all()),
                report if report.kind or kept else None,
                batch.idx_mapping.to(torch.int32, copy=True),
                self._constants.ones[: len(slots)],
                self._constants.zeros[: len(slots)],
            )
        return self._lineup

    def grammar_masks(self, batch: Any, grammar: Any) -> torch.Tensor:
        """A mask for each row of a step without drafts."""
        names = grammar.structured_output_request_ids
        given = grammar.grammar_bitmask[:: len(grammar.grammar_bitmask) // len(names)]
        masks = upload(np.array(given), self._device)
        if names == batch.req_ids:
            return masks
        row_of = {name: row for row, name in enumerate(batch.req_ids)}
        rows = upload(np.array([row_of[name] for name in names]), self._device)
        return masks.new_full((batch.num_reqs, masks.shape[1]), -1).index_copy_(0, rows, masks)

    def sample(self, logits: Any, batch: Any, masks: torch.Tensor | None = None) -> SamplerOutput:
        lineup = self.lineup(batch)
        slots, n_sampled = self._slots(batch, lineup)
        results = run(self._batch, logits, slots, masks=masks, report=lineup.report)
        return self._output(batch, lineup, results, n_sampled, lineup.zeros)

    def verify(self, logits: Any, batch: Any, invalid: torch.Tensor | None) -> SamplerOutput:
        """`invalid` marks the rows whose draft tokens must not be accepted."""
        lineup, n_rows, count = self.lineup(batch), logits.shape[0], batch.num_reqs
        prefill_sizes = self._sampler.req_states.prefill_len.gpu
        is_regular = not batch.has_prefill and (
            batch.num_tokens == n_rows == count * (self._most_drafts + 1)
        )
        if is_regular:
            inputs = batch.input_ids[:n_rows]
        else:
            inputs, _ = gather_draft_sampled(
                batch.input_ids,
                batch.positions,
                batch.logits_indices,
                batch.expanded_idx_mapping,
                batch.expanded_local_pos,
                prefill_sizes,
            )
        if invalid is not None:
            inputs = inputs.masked_fill(invalid, -1)
        if is_regular:
            drafts = Drafts(
                inputs.view(count, -1)[:, 1:].contiguous(), self._constants.full_lengths
            )
        else:
            drafts = ragged_drafts(inputs, batch.cu_num_logits[: count + 1], self._most_drafts)

        slots, _ = self._slots(batch, lineup)
        results = run(self._batch, logits, slots, drafts=drafts, report=lineup.report)
        n_sampled = results.n_accepted + lineup.ones
        if is_regular:
            n_rejected = self._most_drafts - results.n_accepted
        else:
            n_sampled, n_rejected = get_num_sampled_and_rejected(
                n_sampled, batch.seq_lens, batch.cu_num_logits, batch.idx_mapping, prefill_sizes
            )
        return self._output(batch, lineup, results, n_sampled, n_rejected)

    def _slots(self, batch: Any, lineup: Lineup) -> tuple[torch.Tensor, torch.Tensor]:
        """Each request's slot, or -1 if it draws nothing yet; and 1 or 0 for the same."""
        if batch.has_prefill:
            slots = batch.idx_mapping_np
            now = draws_now(self._sampler, slots, batch.seq_lens_cpu_upper_bound.numpy())
            if not now.all():
                chosen = upload(np.where(now, slots, -1).astype(np.int32), self._device)
                return chosen, upload(now.astype(np.int32), self._device)
        return lineup.slots, lineup.ones

    def _output(
        self, batch: Any, lineup: Lineup, results: Results, n_sampled: Any, n_rejected: Any
    ) -> SamplerOutput:
        tokens, report, scores, masks = results.tokens, lineup.report, None, None
        if report and report.kind:
            scores = Scores(report, results.words, tokens.shape[1])
        if report and report.kept:
            masks = KeptLists(report, results.words)
        return SamplerOutput(
            # The model may read a failed row's token before the scheduler ends its request.
            sampled_token_ids=torch.maximum(tokens, self._constants.lowest_token),
            logprobs_tensors=scores,
            num_nans=None,
            num_sampled=n_sampled,
            num_rejected=n_rejected,
            sampling_mask_tensors=Outcome(
                tokens, self._roster.reasons(batch.idx_mapping_np), masks
            ),
        )
