"""`Batch.draw` and `Batch.verify` for a caller whose arrays are known to be right.

Those check their arguments and make a tensor for each field of their results, which takes the host
longer than the step takes a GPU. Here all that is reported lies in one array, for one copy.
"""

from typing import NamedTuple

import torch

from tokendraw import _core
from tokendraw._arrays import Array, as_logits, export
from tokendraw._batch import Batch
from tokendraw._details import _KINDS, LogProbs
from tokendraw._place import Place
from tokendraw._results import Draws

_DRAW_WORDS, _CANDIDATE_WORDS = 5, 4


class Report(NamedTuple):
    """What is wanted for each new token."""

    kind: LogProbs | None
    top: int = 0
    kept: int = 0  # only without drafts

    def read(self, words: Array) -> Draws:
        """A row for each position of each sequence. `words` is on the host by now."""
        draws, top, kept, ranks = self._parts(words)
        return Draws._of(self.kind is not None, draws, top, kept, None, ranks)

    def _parts(self, words: Array) -> tuple[Array, Array | None, Array | None, Array]:
        """The lists of candidates come first, where they are aligned best."""
        count = words.shape[0] // self._row_words
        kept_at = count * self.top * _CANDIDATE_WORDS
        draws_at = kept_at + count * self.kept * _CANDIDATE_WORDS
        top = words[:kept_at].reshape(count, self.top, -1) if self.top else None
        kept = words[kept_at:draws_at].reshape(count, self.kept, -1) if self.kept else None
        return words[draws_at:-count].reshape(count, -1), top, kept, words[-count:]

    @property
    def _row_words(self) -> int:
        return (self.top + self.kept) * _CANDIDATE_WORDS + _DRAW_WORDS + 1

    def _ask(self, place: Place, step: _core.Step, count: int) -> Array:
        words = place.empty((count * self._row_words,))
        draws, top, kept, ranks = map(export, self._parts(words))
        step.want_details(0, _KINDS[self.kind], None, draws, top, kept, None)
        if self.kind:
            step.want_ranks(ranks)
        return words


class Results(NamedTuple):
    tokens: torch.Tensor  # [sequence, position], with -1 for none
    words: torch.Tensor | None  # for `Report.read`
    n_accepted: torch.Tensor | None = None


class Drafts(NamedTuple):
    """Dense int32 arrays with a row for each sequence."""

    tokens: torch.Tensor
    lengths: torch.Tensor
    first_rows: torch.Tensor | None = None  # in the logits, unless every draft has the full length


def run(
    batch: Batch,
    logits: Array,
    slots: torch.Tensor,
    *,
    masks: torch.Tensor | None = None,
    drafts: Drafts | None = None,
    report: Report | None = None,
) -> Results:
    """Draws and accepts a token for each sequence, after the drafts that pass. `slots` is int32."""
    pool = batch._slots
    place = Place.of(logits, pool.backend)
    step = pool.rows(place, as_logits(logits), masks)
    step.set_options(export(place.bring(slots)), True, None)
    count, width = slots.shape[0], 1 if drafts is None else drafts.tokens.shape[1] + 1
    tokens = place.empty((count, width))
    step.want_tokens(export(tokens))
    words = None if report is None else report._ask(place, step, count * width)
    if drafts is None:
        pool.run(place, step)
        return Results(place.give(tokens), place.give(words))
    verdicts = place.empty((count, 4))
    proposed, lengths, first_rows = (export(place.bring(array)) for array in drafts)
    work = _core.Drafts(step, "shared_noise", proposed, lengths, None, None, export(verdicts))
    if first_rows is not None:
        work.set_first_rows(first_rows)
    pool.run(place, work)
    return Results(place.give(tokens), place.give(words), place.give(verdicts)[:, 2])
