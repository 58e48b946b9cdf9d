"""The logits processors that `install` puts into transformers' list, and their stopping hook.

A processor cannot choose the token. So the draw leaves only its token in the row, and the loop is
told to take the best. The loop calls its stopping criteria next, which is the moment to put the
true scores back, and the first at which it is known whether a failed draw mattered.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers

from tokendraw import _core
from tokendraw._arrays import Array
from tokendraw._kept import KeptSets
from tokendraw._results import Draws, Status
from tokendraw._transformers_head import Run
from tokendraw._transformers_rows import GenerationRowError, Rows, only


class Outcome(NamedTuple):
    statuses: torch.Tensor
    returned: torch.Tensor | None = None  # what the loop was given
    scores: torch.Tensor | None = None  # what it must hold in the end
    kept: KeptSets | None = None


class Outcomes:
    """The steps of one generation that the loop has not yet kept or discarded."""

    def __init__(self, kept: list[KeptSets] | None = None) -> None:
        """`kept` receives the kept sets of each step that becomes part of the text."""
        self.kept = kept
        self.watched = False
        self.speculates = False
        self._pending: dict[int, Outcome] = {}
        self._finished: torch.Tensor | None = None

    def add(self, length: int, outcome: Outcome) -> None:
        """`length` is that of the input, which is also the position of the new token."""
        if self.watched:
            self._pending[length] = outcome
        elif outcome.scores is not None:
            raise _core.Error("output_scores: this model's loop cannot report tokendraw's scores")
        elif outcome.kept is not None:
            raise _core.Error("output_kept: this model's loop cannot report the kept sets")
        else:
            self._check(outcome.statuses)

    def settle(self, length: int, scores: tuple[torch.Tensor, ...] | None) -> None:
        """The text now has this length. Steps past it followed a draft token that was rejected."""
        pending, self._pending = self._pending, {}
        for position, outcome in pending.items():
            if position >= length:
                continue
            self._check(outcome.statuses)
            if outcome.returned is not None and outcome.scores is not None:
                (scores[position - length] if scores else outcome.returned).copy_(outcome.scores)
            if self.kept is not None and outcome.kept is not None:
                ended = self._finished
                self.kept.append(outcome.kept if ended is None else outcome.kept.emptied(ended))

    def rewind(self, n_steps: int, finished: torch.Tensor) -> None:
        """The loop goes on from the text of its first steps, in which these rows had finished."""
        self._pending, self._finished = {}, finished
        if self.kept is not None:
            del self.kept[n_steps:]

    def finish(self, done: torch.Tensor) -> None:
        # Speculation also asks whether a mere draft would finish, and it has only one row.
        if not self.speculates:
            self._finished = done if self._finished is None else self._finished | done

    def _check(self, statuses: torch.Tensor) -> None:
        if self._finished is not None:
            statuses = statuses.masked_fill(self._finished.to(statuses.device), 0)
        if status := int(statuses.max()):
            raise GenerationRowError(status)


class WatchingCriteria(transformers.StoppingCriteriaList):  # type: ignore[misc]
    """A list, and not one more criterion, because it needs the verdict of all of them."""

    def __init__(self, criteria: Any, outcomes: Outcomes) -> None:
        super().__init__(criteria)
        self._outcomes = outcomes
        outcomes.watched = True

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        self._outcomes.settle(input_ids.shape[1], scores)
        done: torch.Tensor = super().__call__(input_ids, scores, **kwargs)
        self._outcomes.finish(done)
        return done


class Stages:
    """Some of a generation's stages. Their rows are made once the logits' width is known."""

    def __init__(self, make_rows: Callable[[torch.Tensor, int], Rows]) -> None:
        self._make_rows = make_rows
        self._rows: Rows | None = None

    def run(
        self,
        input_ids: torch.Tensor,
        scores: Array,
        processed: bool,
        kept: bool = False,
        allowed: torch.Tensor | None = None,
    ) -> Draws:
        if self._rows is None:
            self._rows = self._make_rows(input_ids, scores.shape[-1])
        return self._rows.draw(input_ids, scores, processed, kept, allowed)


@dataclasses.dataclass(eq=False)
class Process:
    """Applies stages and hands the row on. `cuts` says that those of sampling are among them."""

    stages: Stages
    cuts: bool

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        rows: torch.Tensor = self.stages.run(input_ids, scores, processed=True).processed
        return rows.to(scores.dtype)


@dataclasses.dataclass(eq=False)
class Draw:
    """Applies stages and draws.

    tokendraw takes a logit of plus infinity for certainty, and PyTorch for an overflow. With
    `refuses_infinity` such a row fails, as it does there. With a head, the rows may hold hidden
    states, so the processors that only ban run here, to give a mask.
    """

    stages: Stages
    outcomes: Outcomes
    keeps_scores: bool
    refuses_infinity: bool
    head_run: Run | None
    bans: list[Any]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        keeps_sets = self.outcomes.kept is not None
        rows = self.head_run.rows(scores) if self.head_run else scores
        allowed = None
        if self.bans:
            banned = torch.zeros_like(scores)
            for ban in self.bans:
                banned = ban(input_ids, banned)
            allowed = banned == 0
        draws = self.stages.run(input_ids, rows, self.keeps_scores, keeps_sets, allowed)
        kept = KeptSets.from_draws(draws) if keeps_sets else None
        returned = only(draws.tokens, scores)
        statuses = draws.statuses
        if self.refuses_infinity and rows is scores:
            drawn = scores.gather(1, draws.tokens.long().clamp(min=0)[:, None])[:, 0]
            statuses = statuses.masked_fill(drawn.isposinf(), int(Status.nan))
        self.outcomes.add(input_ids.shape[1], Outcome(statuses, returned, draws.processed, kept))
        return returned


@dataclasses.dataclass(eq=False)
class Draft:
    """An assistant's draw. It shares the target's noise, so the two often draw the same token."""

    stages: Stages

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        draws = self.stages.run(input_ids, scores, processed=True)
        rows: torch.Tensor = draws.processed
        # An assistant stops drafting when its token is unlikely. So the token is raised just above
        # the best, which keeps the row's uncertainty; alone in the row it would look certain.
        ids = draws.tokens.long().clamp(min=0)[:, None]
        return rows.scatter_(1, ids, rows.amax(dim=-1, keepdim=True) + 0.01).to(scores.dtype)


@dataclasses.dataclass(eq=False)
class CheckBest:
    """Notes the rows that have no best token, for which `argmax` would return one all the same."""

    outcomes: Outcomes

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        best = scores.amax(dim=-1)
        statuses = best.isnan() * int(Status.nan) + best.isneginf() * int(Status.no_candidate)
        self.outcomes.add(input_ids.shape[1], Outcome(statuses))
        return scores
