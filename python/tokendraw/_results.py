"""What draws return. Arrays are of the logits' framework and on their device."""

import enum
from typing import NamedTuple

from tokendraw import _core
from tokendraw._arrays import Array, is_tensor


class Status(enum.IntEnum):
    """How one row ended."""

    ok = 0
    nan = 1
    no_candidate = 2
    history_full = 3
    no_sequence = 4
    bad_draft = 5
    rewind = 6  # no failure: the text goes back


_CAUSES = {
    Status.nan: "a token that nothing bans has a NaN logit",
    Status.no_candidate: "every token is banned",
    Status.history_full: "the history has used up its capacity",
    Status.no_sequence: "the slot holds no sequence",
    Status.bad_draft: "a draft set is no distribution, or lacks its token",
}


class RowError(_core.Error):
    """A row of logits has no token to give. Its history is as it was."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = Status(status)

    def __str__(self) -> str:
        return f"{self.status.name}: {_CAUSES[self.status]}"


class Rewind(Exception):
    """A banned phrase was about to end, so the newest `take_back` tokens have to go.

    A call that accepts has taken them back. After one that does not, `roll_back` does so.
    """

    def __init__(self, take_back: int) -> None:
        super().__init__(take_back)
        self.take_back = take_back


def taken_back_by(tokens: Array) -> Array:
    """A rewind of n tokens gives the token -1 - n."""
    return (-1 - tokens) * (tokens < 0)


class Candidates(NamedTuple):
    """Tokens of a distribution, the likeliest first."""

    ids: Array
    logits: Array  # after edits and temperature
    probabilities: Array
    logprobs: Array

    @classmethod
    def _of(cls, words: Array | None) -> "Candidates | None":
        if words is None:
            return None
        floats = _as_floats(words)
        return cls(words[..., 0], floats[..., 1], floats[..., 2], floats[..., 3])

    def _first(self, count: int) -> "Candidates":
        return Candidates(*(field[0, :count] for field in self))


class Draw(NamedTuple):
    """One draw. What was not asked for is None."""

    token: int
    logprob: float | None
    top: Candidates | None
    kept: Candidates | None
    n_kept: int | None  # every survivor, however few `kept` holds
    processed: Array | None


class Draws(NamedTuple):
    """A batch's draws, with a row each. What was not asked for is None."""

    tokens: Array  # where the status is not ok, -1 - take_back
    statuses: Array
    logprobs: Array | None
    top: Candidates | None  # a row's first `n_top` entries are set
    n_top: Array | None
    kept: Candidates | None  # a row's first `n_kept` entries are set, as far as they fit
    n_kept: Array | None
    processed: Array | None
    ranks: Array | None = None  # 1 for the best token; 0 where a row has no log-probability

    @property
    def take_back(self) -> Array:
        """How many tokens each row's rewind takes back. 0 for any other status."""
        return taken_back_by(self.tokens)

    @classmethod
    def _of(
        cls,
        logprobs: bool,
        words: Array,
        top: Array | None,
        kept: Array | None,
        processed: Array | None,
        ranks: Array | None = None,
    ) -> "Draws":
        return cls(
            tokens=words[..., 1],
            statuses=words[..., 0],
            logprobs=_as_floats(words)[..., 2] if logprobs else None,
            top=Candidates._of(top),
            n_top=None if top is None else words[..., 4],
            kept=Candidates._of(kept),
            n_kept=None if kept is None else words[..., 3],
            processed=processed,
            ranks=ranks,
        )

    def _only(self) -> Draw:
        if len(self.tokens) == 0:
            raise _core.Error("logits: a Sampler takes one row, not 0")
        if status := int(self.statuses[0]):
            raise Rewind(int(self.take_back[0])) if status == Status.rewind else RowError(status)
        n_top, n_kept = (
            0 if count is None else int(count[0]) for count in (self.n_top, self.n_kept)
        )
        return Draw(
            token=int(self.tokens[0]),
            logprob=None if self.logprobs is None else float(self.logprobs[0]),
            top=self.top and self.top._first(n_top),
            kept=self.kept and self.kept._first(n_kept),
            n_kept=None if self.kept is None else n_kept,
            processed=None if self.processed is None else self.processed[0],
        )


def _as_floats(words: Array) -> Array:
    if not is_tensor(words):
        return words.view("float32")
    import torch

    return words.view(torch.float32)
