"""Steps that vLLM's sampler runs, with tokendraw drawing inside it.

vLLM first applies what was handed to it, on a copy of the logits, and draws for the requests that
are wholly its own. It then reports on the tokens and rows that are returned here.
"""

import functools
import inspect
from typing import Any

import numpy as np
import torch

from tokendraw import _vllm_calls
from tokendraw._vllm_direct import draws_now, upload
from tokendraw._vllm_outputs import Outcome
from tokendraw._vllm_roster import Drawer, Roster
from tokendraw._vllm_sequences import ragged_drafts


class SharedSteps:
    """`sample` and `verify` get vLLM's own method, and then its arguments."""

    def __init__(self, sampler: Any, roster: Roster) -> None:
        self._sampler, self._roster, self._sequences = sampler, roster, roster.sequences
        self._device = sampler.req_states.device
        self._reports_rows = sampler.logprobs_mode.startswith("processed")
        self._tokens: list[torch.Tensor] = []  # of this step, which vLLM may verify in parts

    def run(self, vllms_step: Any, batch: Any) -> Any:
        output = vllms_step()
        if self._tokens:
            reasons = self._roster.reasons(batch.idx_mapping_np)
            masks = output.sampling_mask_tensors
            output.sampling_mask_tensors = Outcome(torch.cat(self._tokens), reasons, masks)
            self._tokens.clear()
        return output

    def sample(
        self, original: Any, logits: torch.Tensor, *context: Any, return_logprobs: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor]:
        sampler, batch = self._sampler, self._sequences.batch
        row_slots, _, slots, positions, _, _, lengths = context
        drawers = self._roster.drawers[slots]
        if (drawers == Drawer.vllm).any():
            tokens, rows = original(sampler, logits, *context, return_logprobs=return_logprobs)
            if (drawers == Drawer.vllm).all():
                return tokens, rows
        else:
            rows = sampler.apply_sampling_params(logits, *context)
            tokens = torch.zeros_like(positions)

        given = rows
        if (drawers == Drawer.tokendraw).any():
            ours = self._slots(slots, lengths, Drawer.tokendraw)
            if self._wants_rows(slots):
                drawn, processed = self._sequences.draw(given, ours)
                rows = _merged(ours, processed, rows)
            else:
                drawn = batch.sample(given, slots=ours)
            tokens = _merged(ours, drawn, tokens)
        if (drawers == Drawer.watermark).any():
            shaped = self._slots(slots, lengths, Drawer.watermark)
            draws = batch.draw(given, slots=shaped, processed=True)
            rows = _merged(shaped, draws.processed, rows)
            drawn, _ = self._draw_watermarked(rows, row_slots, slots, positions)
            drawn = drawn.where(draws.tokens >= 0, -1)
            batch.accept(drawn, slots=shaped)
            tokens = _merged(shaped, drawn, tokens)
        return self._noted(tokens), rows

    def verify(
        self, original: Any, verifier: Any, logits: torch.Tensor, *arguments: Any
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        _, inputs, positions, starts, on_device, slots, row_slots, depths, lengths, *rest = (
            arguments
        )
        are_vllms = self._roster.drawers[slots] == Drawer.vllm
        if are_vllms.any():
            rows, tokens, n_sampled = original(verifier, logits, *arguments)
            if are_vllms.all():
                return rows, self._noted(tokens.clamp(min=0)), n_sampled
        else:
            rows = self._sampler.apply_sampling_params(
                logits, row_slots, on_device, slots, positions, inputs, depths, lengths
            )
            tokens = positions.new_zeros((len(slots), verifier.num_speculative_steps + 1))
            n_sampled = starts.new_zeros(len(slots))

        # Older releases pass the inputs again, with -1 for the drafts that a grammar has not seen.
        drafts = ragged_drafts(rest[0] if rest else inputs, starts, verifier.num_speculative_steps)
        ours = self._slots(slots, lengths, Drawer.tokendraw)
        if self._wants_rows(slots):
            rows = rows.float()
            results = self._sequences.verify_by_position(rows, ours, drafts)
        else:
            results = _vllm_calls.run(self._sequences.batch, rows, ours, drafts=drafts)
        assert results.n_accepted is not None
        tokens = self._noted(_merged(ours, results.tokens, tokens))
        return rows, tokens, _merged(ours, results.n_accepted + 1, n_sampled)

    @functools.cached_property
    def _draw_watermarked(self) -> Any:
        """vLLM's draw with no cuts of its own. Its releases differ in the flags that say so."""
        draw = self._sampler._sample_random
        flags = {"has_topp_only_rows", "use_fused_sampler"} & {*inspect.signature(draw).parameters}
        return functools.partial(draw, top_k=None, top_p=None, **dict.fromkeys(flags, False))

    def _wants_rows(self, slots: Any) -> bool:
        sampler = self._sampler
        return self._reports_rows and bool(
            sampler.return_sampling_mask or sampler.get_logprobs_dims(slots)
        )

    def _slots(self, slots: Any, lengths: Any, drawer: Drawer) -> torch.Tensor:
        """-1 for the requests that this drawer does not draw for now."""
        chosen = (self._roster.drawers[slots] == drawer) & draws_now(self._sampler, slots, lengths)
        return upload(np.where(chosen, slots, -1).astype(np.int32), self._device)

    def _noted(self, tokens: torch.Tensor) -> torch.Tensor:
        """Keeps the failures for `run`, and gives vLLM a token that it can look up."""
        self._tokens.append(tokens.view(len(tokens), -1))
        return tokens.clamp(min=0)


def _merged(slots: torch.Tensor, ours: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    return torch.where((slots >= 0).view(-1, *[1] * (ours.ndim - 1)), ours, others)
