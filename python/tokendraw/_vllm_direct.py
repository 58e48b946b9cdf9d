"""Steps that need nothing of vLLM's sampler: the model's logits are read once, where they lie."""

from typing import Any

import numpy as np
import torch
from vllm.utils import torch_utils
from vllm.v1.worker.gpu.input_batch import get_num_sampled_and_rejected
from vllm.v1.worker.gpu.sample.output import SamplerOutput
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import gather_draft_sampled

from tokendraw._details import LogProbs
from tokendraw._vllm_outputs import Outcome, Scores
from tokendraw._vllm_roster import Roster
from tokendraw._vllm_sequences import DraftLayout


def upload(array: Any, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the host does not wait."""
    return torch_utils.async_tensor_h2d(array, device=device)


def draws_now(sampler: Any, slots: Any, lengths: Any) -> Any:
    """vLLM also asks for a token in the middle of a prompt, and throws that away."""
    return lengths[: len(slots)] >= sampler.req_states.prefill_len.np[slots]


class DirectSteps:
    """`batch` is vLLM's InputBatch."""

    def __init__(self, sampler: Any, roster: Roster) -> None:
        self._sampler, self._roster, self._batch = sampler, roster, roster.sequences.batch
        self._kind: LogProbs = "final" if sampler.logprobs_mode == "processed_logprobs" else "raw"
        self._device = sampler.req_states.device
        shape = (sampler.req_states.max_num_reqs,)
        self._ones = torch.ones(shape, dtype=torch.int32, device=self._device)
        self._zeros = torch.zeros_like(self._ones)
        self._lowest_token = torch.zeros(1, dtype=torch.int64, device=self._device)

    def can_serve(self, batch: Any) -> bool:
        return bool(self._roster.is_direct[batch.idx_mapping_np].all())

    def most_top(self, batch: Any) -> int:
        """-1 where no request wants log-probabilities."""
        return int(self._sampler.sampling_states.num_logprobs[batch.idx_mapping_np].max())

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
        slots, n_sampled = self._slots(batch)
        scores = None
        if (top := self.most_top(batch)) < 0:
            tokens = self._batch.sample(logits, masks, slots=slots)
        else:
            draws = self._batch.draw(
                logits, masks, slots=slots, accept=True, logprobs=self._kind, top=top, ranks=True
            )
            tokens, scores = draws.tokens, Scores.of(draws)
        return self._output(batch, tokens[:, None], scores, n_sampled, self._zeros[: len(tokens)])

    def verify(
        self, logits: torch.Tensor, batch: Any, most_drafts: int, invalid: torch.Tensor | None
    ) -> SamplerOutput:
        """`invalid` marks the rows whose draft tokens must not be accepted."""
        n_rows, prefill_sizes = len(logits), self._sampler.req_states.prefill_len.gpu
        is_regular = not batch.has_prefill and (
            batch.num_tokens == n_rows == batch.num_reqs * (most_drafts + 1)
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
            drafts = inputs.view(batch.num_reqs, -1)[:, 1:]
        else:
            layout = DraftLayout.of(inputs, batch.cu_num_logits[: batch.num_reqs + 1], most_drafts)
            drafts, logits = layout.drafts, logits[layout.rows]

        top = self.most_top(batch)
        details: Any = {} if top < 0 else {"logprobs": self._kind, "top": top, "ranks": True}
        verdicts = self._batch.verify(drafts, logits, slots=self._slots(batch)[0], **details)
        counts = verdicts.n_accepted + 1, most_drafts - verdicts.n_accepted
        if not is_regular:
            counts = get_num_sampled_and_rejected(
                counts[0], batch.seq_lens, batch.cu_num_logits, batch.idx_mapping, prefill_sizes
            )
        return self._output(batch, verdicts.tokens, Scores.of(verdicts) if details else None, *counts)

    def _slots(self, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Each request's slot, or -1 if it draws nothing yet; and 1 or 0 for the same."""
        slots = batch.idx_mapping_np
        if batch.has_prefill:
            now = draws_now(self._sampler, slots, batch.seq_lens_cpu_upper_bound.numpy())
            if not now.all():
                chosen = upload(np.where(now, slots, -1).astype(np.int32), self._device)
                return chosen, upload(now.astype(np.int32), self._device)
        return batch.idx_mapping, self._ones[: len(slots)]

    def _output(
        self,
        batch: Any,
        tokens: torch.Tensor,
        scores: Scores | None,
        n_sampled: torch.Tensor,
        n_rejected: torch.Tensor,
    ) -> SamplerOutput:
        return SamplerOutput(
            # The model may read a failed row's token before the scheduler ends its request.
            sampled_token_ids=torch.maximum(tokens, self._lowest_token),
            logprobs_tensors=scores,
            num_nans=None,
            num_sampled=n_sampled,
            num_rejected=n_rejected,
            sampling_mask_tensors=Outcome(tokens, self._roster.reasons(batch.idx_mapping_np)),
        )
