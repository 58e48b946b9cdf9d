"""Lays out drafts for the extension, and reads its verdicts."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tokendraw import _core
from tokendraw._arrays import Array, Tokens, as_logits, as_mask, export, host_ints, within
from tokendraw._details import Details
from tokendraw._place import Place
from tokendraw._results import Candidates, Draws, taken_back_by
from tokendraw._slots import Slots

Verification: TypeAlias = Literal["shared_noise", "block"]


class Proposal(NamedTuple):
    """A drafter's token for block verification, and the set that it was drawn from."""

    tokens: Array  # from a Sampler, one int
    sets: Array  # opaque, for `verify`


class Verdict(NamedTuple):
    tokens: list[int]  # the accepted drafts, then the target's own
    n_accepted: int
    last_accepted: int  # an index into the draft, or -1; in a tree it names the path
    logprobs: list[float] | None
    top: list[Candidates] | None
    # After a rewind the target has no token of its own. `tokens` joined the history, and then
    # this many left it.
    take_back: int = 0


class Verdicts(NamedTuple):
    """A row for each sequence. Details are set only where `tokens` is not -1."""

    tokens: Array  # the accepted drafts, the target's own unless the row failed, then -1
    n_accepted: Array
    last_accepted: Array
    statuses: Array
    logprobs: Array | None
    top: Candidates | None
    n_top: Array | None
    ranks: Array | None = None
    take_back: Array = 0  # as in Verdict

    def _only(self) -> Verdict:
        tokens = [token for token in self.tokens[0].tolist() if token >= 0]
        top = None
        if self.top is not None and self.n_top is not None:
            counts = enumerate(self.n_top[0, : len(tokens)].tolist())
            top = [Candidates(*(field[0, i, :n] for field in self.top)) for i, n in counts]
        logprobs = None if self.logprobs is None else self.logprobs[0, : len(tokens)].tolist()
        accepted = int(self.n_accepted[0]), int(self.last_accepted[0])
        return Verdict(tokens, *accepted, logprobs, top, int(self.take_back[0]))


def propose(
    pool: Slots,
    logits: Array,
    masks: Array | None,
    *,
    slots: Tokens | None,
    n_drafted: int,
    set_size: int,
) -> tuple[Draws, Array]:
    logits = as_logits(logits)
    place = Place.of(logits, pool.backend)
    step = pool.rows(place, logits, as_mask(masks))
    chosen = pool.chosen(place, slots, step.n_rows)
    step.set_options(export(chosen), True, within("n_drafted", n_drafted))
    draws = place.empty((step.n_rows, 5))
    sets = place.empty((step.n_rows, min(within("set_size", set_size, 1), pool.n_vocab), 4))
    step.want_details(0, 0, None, export(draws), None, export(sets), None)
    pool.run(place, step)
    return Draws._of(False, place.give(draws), None, None, None), place.give(sets)


def verify(
    pool: Slots,
    drafts: Tokens,
    logits: Array,
    masks: Array | None,
    *,
    slots: Tokens | None,
    parents: Tokens | None,
    sets: Array | None,
    verification: Verification | None,
    details: Details,
) -> Verdicts:
    logits = as_logits(logits)
    place = Place.of(logits, pool.backend)
    tokens = _table(place, "drafts", drafts, pool.n_vocab)
    n_sequences, length = tokens.shape
    outputs = (n_sequences, length + 1)
    rows = pool.rows(
        place, _flat("logits", logits, outputs), _flat("mask", as_mask(masks), outputs)
    )
    if rows.n_rows != n_sequences * (length + 1):
        raise _core.Error(f"logits: {rows.n_rows} rows are given, and the drafts need {outputs}")
    tree = None if parents is None else _table(place, "parents", parents, tokens.shape[1])
    if tree is not None and tree.shape != tokens.shape:
        raise _core.Error(f"parents: the shape {tuple(tree.shape)} is not that of the drafts")

    read_details = pool.want_details(place, rows, details, outputs)
    verdicts, new_tokens = place.empty((n_sequences, 4)), place.empty(outputs)
    rows.set_options(export(pool.chosen(place, slots, n_sequences)), True, None)
    rows.want_tokens(export(new_tokens))
    arrays = (
        tokens,
        place.ints("lengths", (tokens >= 0).cumprod(1).sum(1)),
        tree,
        None if sets is None else _sets(place, sets, (n_sequences, length)),
        verdicts,
    )
    mode = verification or ("shared_noise" if sets is None else "block")
    pool.run(place, _core.Drafts(rows, mode, *map(export, arrays)))

    words = place.give(verdicts)
    each = read_details()
    return Verdicts(
        place.give(new_tokens),
        words[:, 2],
        words[:, 3],
        words[:, 0],
        each.logprobs,
        each.top,
        each.n_top,
        each.ranks,
        taken_back_by(words[:, 1]),
    )


def _table(place: Place, name: str, rows: Tokens, limit: int) -> Array:
    """A row for each sequence, padded with -1. One on a GPU is not checked, which would wait."""
    if not hasattr(rows, "shape"):
        lists = [host_ints(name, row) for row in rows]
        longest = max(map(len, lists), default=0)
        rows = np.full((len(lists), longest), -1, np.int32)
        for row, tokens in zip(rows, lists, strict=True):
            row[: len(tokens)] = tokens
    if len(rows.shape) != 2:
        raise _core.Error(f"{name}: the shape {tuple(rows.shape)} is not a row for each sequence")
    if not getattr(rows, "is_cuda", False):
        within(name, int(host_ints(name, rows.reshape(-1)).max(initial=-1)), -1, limit - 1)
    return place.ints(name, rows.reshape(-1)).reshape(tuple(rows.shape))


def _flat(name: str, array: Array | None, outputs: tuple[int, int]) -> Array | None:
    if array is None or getattr(array, "ndim", 2) != 3:
        return array
    if tuple(array.shape[:2]) != outputs:
        raise _core.Error(f"{name}: the shape {tuple(array.shape)} does not start with {outputs}")
    return array.reshape(-1, array.shape[2])


def _sets(place: Place, by_position: Array, shape: tuple[int, int]) -> Array | None:
    """The `sets` of each proposal in turn, as [sequence, position, entry, word]."""
    sets = [place.bring(each) for each in by_position]
    if len(sets) != shape[1]:
        raise _core.Error(f"sets: {len(sets)} are given for {shape[1]} draft positions")
    if not sets:
        return None
    if place.gpu is None:
        stacked = np.stack([np.asarray(each) for each in sets], axis=-3)
    else:
        import torch

        stacked = torch.stack(sets, dim=-3)
    stacked = stacked[None] if stacked.ndim == 3 else stacked
    if (tuple(stacked.shape[:2]), stacked.shape[3:]) != (shape, (4,)):
        raise _core.Error("sets: they are not those of these drafts' proposals")
    return stacked
