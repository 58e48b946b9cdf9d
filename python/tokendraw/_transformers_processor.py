"""A logits processor for a `generate` that tokendraw is not installed in."""

import warnings
from typing import Any

import torch
import transformers

from tokendraw import _core
from tokendraw._results import Status
from tokendraw._settings import Request
from tokendraw._transformers_rows import GenerationRowError, Rows, only
from tokendraw._transformers_seeds import SeedSeries
from tokendraw._transformers_settings import (
    LEARNING_STAGES,
    as_list,
    checked,
    stages,
    stop_tokens,
    vocabulary_ending_at,
    with_end_tokens,
)


class LogitsProcessor(transformers.LogitsProcessor):  # type: ignore[misc]
    """Applies only the stages that the settings turn on, and leaves the draw to transformers.

    Padding is the tokenizer's pad token at the start of a row. Mirostat and adaptive-p learn from
    their own draw, so they leave one token. A seed repeats the sequence of generations that the
    processor serves, and each has noise of its own.
    """

    # Continuous batching packs its requests into one row, from which no history can be read.
    supports_continuous_batching = False

    def __init__(
        self, tokenizer: Any = None, request: Request | None = None, **settings: Any
    ) -> None:
        self._tokenizer = tokenizer
        self._settings = with_end_tokens(
            checked(_core.MAX_VOCABULARY, tokenizer, request, settings), []
        )
        if "watermark_key" in self._settings:
            raise _core.Error(
                "watermark_key: a processor leaves the draw to transformers; use install"
            )
        self._seeds = SeedSeries.of(self._settings.pop("seed", None))
        on = stages(_core.MAX_VOCABULARY, tokenizer, self._settings)
        self._learns = bool(on & LEARNING_STAGES)
        self._uses_noise = self._learns or "xtc" in on
        # By the width of the logits: an assistant with another tokenizer calls this processor too,
        # and must not disturb the histories of the model that it drafts for.
        self._rows: dict[int, Rows] = {}

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        n_vocab = scores.shape[-1]
        rows = self._rows.get(n_vocab)
        if rows is None or not rows.continues(input_ids):
            rows = self._rows[n_vocab] = self._start(input_ids, n_vocab)
        draws = rows.draw(input_ids, scores, processed=not self._learns)
        result = only(draws.tokens, scores) if draws.processed is None else draws.processed
        result = result.to(scores.dtype)
        if draws.statuses.any():
            self._mend(result, draws.statuses, input_ids[:, rows.prompt_width :], scores)
        return result

    def _start(self, prompts: torch.Tensor, n_vocab: int) -> Rows:
        pad = getattr(self._tokenizer, "pad_token_id", None)
        counted = (prompts != (-1 if pad is None else pad)).cumsum(dim=1) > 0
        # Stages without noise take nothing from PyTorch's generator, which the draw reads.
        seed = None if self._uses_noise else 0
        if self._uses_noise and self._seeds is not None:
            seed = self._seeds.take()
        end = getattr(self._tokenizer, "eos_token_id", None)
        vocabulary = vocabulary_ending_at(self._tokenizer, as_list(end))
        return Rows(prompts, counted, n_vocab, self._settings, vocabulary, seed)

    def _mend(
        self,
        result: torch.Tensor,
        statuses: torch.Tensor,
        outputs: torch.Tensor,
        scores: torch.Tensor,
    ) -> None:
        """Rewrites the rows of `result` that failed, or raises if none can go on.

        transformers does not tell a processor which rows have finished or which are beams, and
        neither kind may stop the others.
        """
        failed = statuses != Status.ok
        came_empty = scores.amax(dim=-1) == -torch.inf
        unchanged = failed & (came_empty | self._have_ended(outputs))
        failed &= ~unchanged
        status = int((statuses * failed).max())
        if failed.all():
            raise GenerationRowError(status)
        if status:
            warnings.warn(
                f"{GenerationRowError(status)}, in rows {failed.nonzero().flatten().tolist()}. "
                "That is harmless only for a beam or for a row that has finished",
                RuntimeWarning,
                stacklevel=2,
            )
        if self._learns:
            result[failed] = -torch.inf
        result[unchanged] = scores[unchanged]

    def _have_ended(self, outputs: torch.Tensor) -> torch.Tensor:
        special = [
            getattr(self._tokenizer, name, None) for name in ("eos_token_id", "pad_token_id")
        ]
        ends = [end for end in (*special, *stop_tokens(self._settings)) if isinstance(end, int)]
        return torch.isin(outputs, outputs.new_tensor(ends)).any(dim=1)
