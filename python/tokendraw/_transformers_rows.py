"""Follows the `input_ids` that transformers hands to a logits processor."""

import collections
from collections.abc import Mapping
from typing import Any

import torch

from tokendraw._batch import Batch
from tokendraw._results import Draws, RowError
from tokendraw._sampler import Sampler
from tokendraw._settings import Request, merged
from tokendraw._vocabulary import Tokenizer


class Rows:
    """A sequence for each row of one prompt batch. `counted` marks what is not padding."""

    def __init__(
        self,
        prompts: torch.Tensor,
        counted: torch.Tensor,
        n_vocab: int,
        settings: Mapping[str, Any],
        tokenizer: Tokenizer | None,
    ) -> None:
        self.prompts = prompts.clone()
        self._seen = self.prompts
        # The placeholders of images can lie past the logits.
        counted = counted & (prompts >= 0) & (prompts < n_vocab)
        self._counted = counted.cpu()
        request: Request = merged({"dialect": "transformers"}, settings)
        first = Sampler(n_vocab, request, vocabulary=tokenizer)
        seed = settings.get("seed")

        self._batch = Batch.empty(n_vocab, len(prompts))
        siblings: collections.Counter[tuple[int, ...]] = collections.Counter()
        for row, (tokens, marks) in enumerate(zip(prompts.cpu(), self._counted, strict=True)):
            sampler = first.clone()
            prompt = tuple(tokens[marks].tolist())
            sampler.accept_prompt(prompt)
            if seed is None:
                # So that torch.manual_seed and set_seed repeat a run.
                sampler.set_seed(int(torch.randint(1 << 62, (), device="cpu")))
            else:
                sampler.set_seed(first.seed, siblings[prompt])
                siblings[prompt] += 1
            self._batch[row] = sampler

    def continues(self, input_ids: torch.Tensor) -> bool:
        """Whether this can be a later step of the same generation."""
        width = self.prompts.shape[1]
        return bool(
            input_ids.shape[1] <= self._seen.shape[1] + 1
            and input_ids.device == self.prompts.device
            and torch.equal(input_ids[:, :width], self.prompts)
        )

    def draw(self, input_ids: torch.Tensor, scores: torch.Tensor, processed: bool) -> Draws:
        if input_ids.shape[1] > 0 and torch.equal(input_ids[:, :-1], self._seen):
            self._batch.accept(input_ids[:, -1])
        elif not torch.equal(input_ids, self._seen):
            self._follow(input_ids.cpu())
        self._seen = input_ids.clone()
        draws = self._batch.draw(scores, processed=processed)
        if status := int(draws.statuses.max()):
            raise RowError(status)
        return draws

    def _follow(self, input_ids: torch.Tensor) -> None:
        """Beams change places, and speculation takes tokens back."""
        counted = torch.ones_like(input_ids, dtype=torch.bool)
        counted[:, : self._counted.shape[1]] = self._counted
        for row, (tokens, marks) in enumerate(zip(input_ids, counted, strict=True)):
            sampler = self._batch[row]
            sampler.follow(tokens[marks])
            self._batch[row] = sampler
