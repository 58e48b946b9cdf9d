"""What a draw is asked for, as the library takes it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tokendraw import _core
from tokendraw._arrays import Array, within

T = TypeVar("T")
# One value for all the rows, or a list with one for each.
PerRow: TypeAlias = T | Sequence[T]
LogProbs: TypeAlias = Literal["raw", "final"]

_KINDS = {None: 0, "raw": 1, "final": 2}
_REQUESTED_KIND = 3
_REQUESTED_TOP = -1


class Details(NamedTuple):
    """Where `logprobs` or `top` is None, the request decides."""

    logprobs: PerRow[LogProbs | None] = None
    top: PerRow[int | None] = None
    kept: PerRow[bool | int] = False
    processed: PerRow[bool] = False
    attempt: PerRow[int] = 0
    ranks: bool = False


class Layout(NamedTuple):
    """A step's options and the sizes of its outputs."""

    attempt: int
    top: int
    kept: int
    logprobs: int
    processed: bool
    row_options: Array | None = None

    @classmethod
    def of(cls, details: Details, n_rows: int, n_vocab: int, requested_top: int | None) -> "Layout":
        """`requested_top` is the largest n_probs among the requests, if any sets it."""
        if not any(map(_is_list, details)):
            same = _options(details, n_vocab, requested_top)
            # The library's own rule for a whole step is that both follow the request, or neither.
            if (same.logprobs == _REQUESTED_KIND) == (same.top == _REQUESTED_TOP):
                return same._replace(top=same.top if same.top >= 0 else requested_top or 0)
        if _is_list(details.logprobs):  # it alone says which rows get a rank
            details = details._replace(ranks=False)
        columns = (_column(name, value, n_rows) for name, value in details._asdict().items())
        rows = [
            _options(Details(*row), n_vocab, requested_top) for row in zip(*columns, strict=True)
        ]
        words = [(*row[:3], row.logprobs | row.processed << 8) for row in rows]
        return cls(
            0,
            max((row.top if row.top >= 0 else requested_top or 0 for row in rows), default=0),
            max((row.kept for row in rows), default=0),
            max((row.logprobs for row in rows), default=0),
            any(row.processed for row in rows),
            np.array(words, np.int32).reshape(n_rows, 4),
        )


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _column(name: str, value: Any, n_rows: int) -> list[Any]:
    if not _is_list(value):
        return [value] * n_rows
    if len(value) != n_rows:
        raise _core.Error(f"{name}: {len(value)} are given for {n_rows} rows")
    return list(value.tolist() if hasattr(value, "tolist") else value)


def _options(row: Any, n_vocab: int, requested_top: int | None) -> Layout:
    if row.logprobs not in _KINDS:
        raise _core.Error(f'logprobs: {row.logprobs!r} is neither "raw" nor "final"')

    def count(name: str, value: bool | int) -> int:
        return n_vocab if value is True else min(within(name, value), n_vocab)

    kind, top = _KINDS[row.logprobs], count("top", row.top or 0)
    if requested_top is not None:
        kind, top = kind or _REQUESTED_KIND, _REQUESTED_TOP if row.top is None else top
    elif top or row.ranks:
        kind = kind or _KINDS["raw"]
    attempt = within("attempt", row.attempt)
    return Layout(attempt, top, count("kept", row.kept), kind, bool(row.processed))
