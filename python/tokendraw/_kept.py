"""Kept sets in a compact form, which a roll-out saves and a trainer replays."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokendraw._arrays import Array, host_ints, is_tensor
from tokendraw._core import Error
from tokendraw._results import Draws


@dataclasses.dataclass(frozen=True, eq=False)
class KeptSets:
    """An array of token sets, each as long as it needs to be, in NumPy arrays on the host.

    `sizes` has the array's shape, such as (batch, time). `ids` and `logprobs` hold the sets one
    after another, in the order of `sizes.flat`. A set from a draw lists its likeliest token first.
    Indexing works as on `sizes`, so `sets[b, t].ids` is one set.
    """

    sizes: NDArray[np.int32]
    ids: NDArray[np.int32]
    logprobs: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        if np.any(self.sizes < 0) or self.ids.shape != (self.sizes.sum(),):
            raise Error(f"kept: the sizes do not add up to the {self.ids.size} ids")
        if self.logprobs is not None and self.logprobs.shape != self.ids.shape:
            raise Error(f"kept: {self.logprobs.size} logprobs are given for {self.ids.size} ids")

    @classmethod
    def from_draws(cls, draws: Draws) -> "KeptSets":
        """A set for each row of `Batch.draw(..., kept=...)`. It waits for a GPU.

        A row that failed, or did not ask, has an empty set.
        """
        if draws.kept is None or draws.n_kept is None:
            raise Error("kept: the draw did not ask for it")
        sizes = np.array(on_host(draws.n_kept))
        longest, capacity = int(sizes.max(initial=0)), draws.kept.ids.shape[-1]
        if longest > capacity:
            raise Error(f"kept: a row keeps {longest} tokens, and the draw asked for {capacity}")
        is_set = np.arange(longest) < sizes[..., None]
        columns = (draws.kept.ids, draws.kept.logprobs)
        ids, logprobs = (on_host(column[..., :longest])[is_set] for column in columns)
        return cls(sizes, ids, logprobs)

    @classmethod
    def from_lists(
        cls,
        ids: Iterable[Iterable[Iterable[int]]],
        logprobs: Iterable[Iterable[Iterable[float]]] | None = None,
    ) -> "KeptSets":
        """From `ids[sequence][position]`. Empty sets pad the shorter sequences at their ends."""
        rows = [[host_ints("kept", list(one)) for one in sequence] for sequence in ids]
        sizes = np.zeros((len(rows), max(map(len, rows), default=0)), np.int32)
        for row, sets in zip(sizes, rows, strict=True):
            row[: len(sets)] = [len(one) for one in sets]
        flat = np.concatenate([np.empty(0, np.int32), *(one for sets in rows for one in sets)])
        if logprobs is None:
            return cls(sizes, flat)
        values = (value for sequence in logprobs for one in sequence for value in one)
        return cls(sizes, flat, np.fromiter(values, np.float32))

    @classmethod
    def from_array(cls, kept: Array) -> "KeptSets":
        """The last axis holds ids and negative padding, or else a bool for each token."""
        array = on_host(kept)
        if array.dtype == bool:
            ids = np.flatnonzero(array) % array.shape[-1]
            return cls(array.sum(-1, np.int32), ids.astype(np.int32))
        return cls((array >= 0).sum(-1, np.int32), host_ints("kept", array[array >= 0]))

    @classmethod
    def stack(cls, steps: Sequence["KeptSets"]) -> "KeptSets":
        """Joins the sets of a roll-out's steps, each of shape (batch,), into (batch, time)."""
        if not steps or any(step.shape != (steps[0].sizes.size,) for step in steps):
            raise Error("kept: stack takes one or more steps, each with a set for every row")
        logprobs = [step.logprobs for step in steps if step.logprobs is not None]
        by_time = cls(
            np.stack([step.sizes for step in steps]),
            np.concatenate([step.ids for step in steps]),
            np.concatenate(logprobs) if len(logprobs) == len(steps) else None,
        )
        return by_time._take(by_time._numbers().T)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sizes.shape

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Set i of `sizes.flat` is `ids[offsets[i] : offsets[i + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])

    def logprobs_of(self, tokens: Array) -> NDArray[np.float32]:
        """The log-probability of one token in each set, or -inf where the set lacks it."""
        ids = on_host(tokens)
        if self.logprobs is None or ids.shape != self.shape:
            raise Error(f"tokens: this needs sets with logprobs, and the shape {self.shape}")
        owners = np.repeat(np.arange(self.sizes.size), self.sizes.reshape(-1))
        is_chosen = self.ids == ids.reshape(-1)[owners]
        logprobs = np.full(self.shape, -np.inf, np.float32)
        logprobs.flat[owners[is_chosen]] = self.logprobs[is_chosen]
        return logprobs

    def emptied(self, where: Array) -> "KeptSets":
        """With an empty set wherever an array of bools of the same shape is true."""
        stays = np.repeat(~on_host(where).reshape(-1), self.sizes.reshape(-1))
        logprobs = None if self.logprobs is None else self.logprobs[stays]
        return KeptSets(np.where(on_host(where), 0, self.sizes), self.ids[stays], logprobs)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> "KeptSets":
        return self._take(self._numbers()[on_host(index) if is_tensor(index) else index])

    def _numbers(self) -> NDArray[np.int64]:
        return np.arange(self.sizes.size).reshape(self.shape)

    def _take(self, numbers: NDArray[np.int64]) -> "KeptSets":
        sizes = np.asarray(self.sizes.reshape(-1)[numbers])
        entries = ranges(self.offsets[numbers].reshape(-1), sizes.reshape(-1))
        logprobs = None if self.logprobs is None else self.logprobs[entries]
        return KeptSets(sizes, self.ids[entries], logprobs)


def ranges(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """The numbers from each start up to its start plus its size, one range after another."""
    ends = np.cumsum(sizes, dtype=np.int64)
    entries: NDArray[np.int64] = np.repeat(starts - (ends - sizes), sizes) + np.arange(sizes.sum())
    return entries


def on_host(array: Array) -> NDArray[Any]:
    return np.asarray(array.cpu() if is_tensor(array) else array)
