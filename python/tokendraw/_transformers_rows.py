"""Follows the `input_ids` that transformers hands to a logits processor."""

import collections
from collections.abc import Mapping
from typing import Any

import torch

from tokendraw import _core
from tokendraw._arrays import Array, HeadRows
from tokendraw._batch import Batch
from tokendraw._results import Draws, RowError, Status
from tokendraw._sampler import Sampler
from tokendraw._settings import merged
from tokendraw._vocabulary import Vocabulary


class GenerationRowError(RowError, RuntimeError):
    """It is a RuntimeError too, since that is what PyTorch's own draw raises for such a row."""

    def __str__(self) -> str:
        return super().__str__() + (", or an infinite one" if self.status == Status.nan else "")


class Rows:
    """A sequence for each row of one prompt batch. `counted` marks what is not padding.

    Rows with the same prompt get different streams of the seed. Without a seed, each row takes one
    from PyTorch's generator, so that `torch.manual_seed` repeats a run.
    """

    CAN_REWIND = False

    def __init__(
        self,
        prompts: torch.Tensor,
        counted: torch.Tensor,
        n_vocab: int,
        settings: Mapping[str, Any],
        vocabulary: Vocabulary | None,
        seed: int | None,
    ) -> None:
        self.prompt_width = prompts.shape[1]
        self._n_vocab = n_vocab
        self._seen = prompts.clone()
        self._counted = counted.cpu()
        request = merged({"dialect": "transformers"}, settings)
        first = Sampler(n_vocab, request, vocabulary=vocabulary, can_rewind=self.CAN_REWIND)

        self._batch = Batch.empty(n_vocab, len(prompts))
        siblings: collections.Counter[tuple[int, ...]] = collections.Counter()
        for row, history in enumerate(self._histories(prompts)):
            sampler = first.clone()
            prompt = tuple(history.tolist())
            sampler.accept_prompt(prompt)
            if seed is None:
                sampler.set_seed(int(torch.randint(1 << 62, (), device="cpu")))
            else:
                sampler.set_seed(seed, siblings[prompt])
                siblings[prompt] += 1
            self._batch[row] = sampler

    def continues(self, input_ids: torch.Tensor) -> bool:
        """Whether this can be a later step of the same generation.

        In a later step each row adds one token to the start of a row of the step before: to all of
        that row, unless speculation took tokens back, and to another row if beams changed places.
        """
        seen, width = self._seen, input_ids.shape[1] - 1
        if len(input_ids) != len(seen) or input_ids.device != seen.device:
            return False
        if not self.prompt_width <= width <= seen.shape[1]:
            return False
        stems, starts = input_ids[:, :width], seen[:, :width]
        return bool(
            torch.equal(stems, starts)
            or set(map(tuple, stems.tolist())) <= set(map(tuple, starts.tolist()))
        )

    def draw(
        self,
        input_ids: torch.Tensor,
        scores: Array,
        processed: bool,
        kept: bool = False,
        allowed: torch.Tensor | None = None,
    ) -> Draws:
        """A row that fails is left to the caller, since its draw may be one that nobody uses.

        Its processed row is what transformers' own processors would leave: minus infinity where
        every token is banned, and otherwise the NaNs that it came with.
        """
        if scores.ndim != 2 or input_ids.ndim != 2 or len(scores) != len(input_ids):
            raise _core.Error(
                f"scores: the shape {tuple(scores.shape)} is not one row for each of the "
                f"sequences {tuple(input_ids.shape)}"
            )
        if input_ids.shape[1] > 0 and torch.equal(input_ids[:, :-1], self._seen):
            self._batch.accept(input_ids[:, -1])
        elif not torch.equal(input_ids, self._seen):
            self._follow(input_ids)
        self._seen = input_ids.clone()
        draws = self._batch.draw(scores, allowed, processed=processed, kept=kept)
        if processed and draws.statuses.any():
            dense = scores.head.logits(scores.hidden) if isinstance(scores, HeadRows) else scores
            if allowed is not None:
                dense = dense.masked_fill(~allowed, -torch.inf)
            return draws._replace(processed=self._process_failed(dense, draws.statuses))
        return draws

    def _process_failed(self, scores: torch.Tensor, statuses: torch.Tensor) -> torch.Tensor:
        nans = scores.isnan() & (statuses == Status.nan)[:, None]
        again = self._batch.draw(scores.masked_fill(nans, 0), processed=True)
        rows: torch.Tensor = again.processed
        rows[again.statuses != Status.ok] = -torch.inf
        return rows.masked_fill_(nans, torch.nan)

    def _follow(self, input_ids: torch.Tensor) -> None:
        """Beams change places, and speculation takes tokens back."""
        for row, history in enumerate(self._histories(input_ids)):
            sampler = self._batch[row]
            sampler.follow(history)
            self._batch[row] = sampler

    def _histories(self, input_ids: torch.Tensor) -> list[torch.Tensor]:
        input_ids = input_ids.cpu()
        # The placeholders of images, and some models' pad token, lie past the logits.
        counted = (input_ids >= 0) & (input_ids < self._n_vocab)
        counted[:, : self.prompt_width] &= self._counted
        return [tokens[marks] for tokens, marks in zip(input_ids, counted, strict=True)]


def only(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Rows from which any way of choosing takes these tokens. A failed draw's -1 becomes 0."""
    ids = tokens.long().clamp(min=0)[:, None]
    return torch.full_like(scores, -torch.inf).scatter_(1, ids, 0.0)
