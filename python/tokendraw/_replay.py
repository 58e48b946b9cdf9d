"""Runs a request over tokens that were already drawn, a few rows of logits at a time.

The positions are dealt into lanes. A lane is a stretch of one sequence, in a slot of its own that
starts with the history before that stretch. A step takes the next position of each lane, so even a
single long sequence fills a step, and no step needs more memory than a few rows.
"""

import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokendraw import _core
from tokendraw._arrays import Array, as_logits, export, is_tensor
from tokendraw._details import Details
from tokendraw._kept import KeptSets, ranges
from tokendraw._place import Backend, Place
from tokendraw._results import Draws, Status
from tokendraw._sampler import Sampler
from tokendraw._score_chain import Chain
from tokendraw._slots import Slots

# A step takes a small share of the rows, which bounds its memory. The host is quickest with as few
# as stay in its cache, and a GPU needs many to be busy.
_SHARE_ON_HOST, _MOST_LANES_PER_THREAD = 1 / 64, 4
_SHARE_ON_GPU, _MOST_LANES_ON_GPU = 1 / 16, 256


class _Lane(NamedTuple):
    sequence: int
    times: NDArray[np.intp]


@dataclasses.dataclass
class Step:
    """One position of each of some lanes, all in one phase. Its arrays have a row for each."""

    chain: Chain
    slots: Slots
    place: Place
    index: tuple[Array, Array]  # of these positions in an array of shape (batch, time)
    lanes: Array
    tokens: Array
    logits: Array
    masks: Array | None

    def scores(self) -> tuple[Draws, Array]:
        """The given tokens' draws and the entropies. Stages that learn will learn from them."""
        entropies = self.place.empty((len(self.tokens),), "float32")
        details = Details(logprobs="final", ranks=True)
        return self._run_chain(len(self.chain.stages), details, entropies), self.place.give(
            entropies
        )

    def rows_before(self, stage: int) -> Array:
        """The logits as that stage gets them, with removed tokens at minus infinity."""
        return self._run_chain(stage, Details(processed=True)).processed

    def apply(self, stage: int, rows: Array) -> Array:
        """What that stage alone makes of other rows."""
        return self._run(rows, None, range(stage, stage + 1), Details(processed=True)).processed

    def _run_chain(self, end: int, details: Details, entropies: Array | None = None) -> Draws:
        rows, first = self.logits, self.chain.sets_from
        if end < first:
            return self._run(rows, None, range(end), details)
        if first > 0:
            rows = self._run(rows, None, range(first), Details(processed=True)).processed
        return self._run(rows, self.masks, range(first, end), details, entropies)

    def _run(
        self,
        rows: Array,
        masks: Array | None,
        stages: range,
        details: Details,
        entropies: Array | None = None,
    ) -> Draws:
        step = self.slots.rows(self.place, rows, masks)
        step.set_options(export(self.lanes), False, None)
        _core.give_tokens(step, export(self.tokens), export(entropies), stages.start, stages.stop)
        read = self.slots.want_details(self.place, step, details, (step.n_rows,))
        self.slots.run(self.place, step)
        return read()


@dataclasses.dataclass
class Replay:
    n_vocab: int
    chains: list[Chain]  # a phase each
    starts: list[Sampler]  # a sequence each, with its prompt
    tokens: NDArray[np.int32]
    sets: KeptSets | None
    backend: Backend

    def scores(self, logits: Array) -> tuple[Array, Array, Array]:
        """The log-probabilities, the entropies and the ranks."""
        place = Place.of(logits, self.backend)
        outputs = [
            place.give(place.empty(self.tokens.shape, dtype))
            for dtype in ("float32", "float32", "int32", "int32")
        ]
        for output in outputs:
            output[...] = 0
        logprobs, entropy, ranks, statuses = outputs
        for step in self.steps(logits):
            draws, entropies = step.scores()
            values = (draws.logprobs, entropies, draws.ranks, draws.statuses)
            for output, value in zip(outputs, values, strict=True):
                output[step.index] = value
        is_empty, is_nan = statuses == int(Status.no_candidate), statuses == int(Status.nan)
        logprobs[is_empty], entropy[is_empty], ranks[is_empty] = -np.inf, 0, 1
        logprobs[is_nan] = entropy[is_nan] = np.nan
        return logprobs, entropy, ranks

    def steps(self, logits: Array) -> Iterator[Step]:
        """Every position that is not padding. A step is valid until the next begins."""
        place = Place.of(logits, self.backend)
        threads = sys.modules["torch"].get_num_threads() if is_tensor(logits) else 1
        share, most = _SHARE_ON_HOST, _MOST_LANES_PER_THREAD * threads
        if place.gpu is not None:
            share, most, threads = _SHARE_ON_GPU, _MOST_LANES_ON_GPU, 1
        width = min(max(int(self.tokens.size * share), 1), most)
        slots = Slots(self.n_vocab, width, min(threads, width), self.backend)
        offsets = None if self.sets is None else self.sets.offsets
        lanes = self._lanes(width)
        for first in range(0, len(lanes), width):
            group = lanes[first : first + width]
            for slot, lane in enumerate(group):
                self._join(slots, slot, lane)
            for turn in range(len(group[0].times)):
                going = [
                    (each.sequence, each.times[turn]) for each in group if turn < len(each.times)
                ]
                at = tuple(np.array(going).T)
                phases = self._phases[at]
                for phase in np.unique(phases):
                    chosen = np.flatnonzero(phases == phase)
                    own = tuple(axis[chosen] for axis in at)
                    sequences, times = (place.give(place.bring(axis)) for axis in own)
                    yield Step(
                        self.chains[phase],
                        slots,
                        place,
                        (sequences, times),
                        lanes=place.bring(chosen.astype(np.int32)),
                        tokens=place.bring(self.tokens[own]),
                        logits=as_logits(logits[sequences, times]),
                        masks=None if offsets is None else self._masks(offsets, own),
                    )
                slots.accept(place.bring(self.tokens[at]), None)

    @functools.cached_property
    def _phases(self) -> NDArray[np.intp]:
        """For each position, the index of the chain that runs there."""
        phases = np.zeros(self.tokens.shape, np.intp)
        if len(self.chains) == 1:
            return phases
        for start, tokens, row in zip(self.starts, self.tokens, phases, strict=True):
            with start.clone()._sequence() as sequence:
                for time in np.flatnonzero(tokens >= 0):
                    row[time] = sequence.is_post_thinking
                    sequence.accept(tokens[time : time + 1])
        return phases

    def _lanes(self, width: int) -> list[_Lane]:
        """The longest come first, so the lanes that still go on are a step's first slots."""
        # What mirostat and adaptive-p have learnt at a position depends on all the rows before it.
        learns = any(chain.learns for chain in self.chains)
        n_each = 1 if learns else max(width // max(len(self.tokens), 1), 1)
        lanes = [
            _Lane(sequence, times)
            for sequence, tokens in enumerate(self.tokens)
            for times in np.array_split(np.flatnonzero(tokens >= 0), n_each)
            if len(times) > 0
        ]
        return sorted(lanes, key=lambda lane: -len(lane.times))

    def _join(self, slots: Slots, slot: int, lane: _Lane) -> None:
        sampler = self.starts[lane.sequence].clone()
        earlier = self.tokens[lane.sequence, : lane.times[0]]
        sampler.accept(earlier[earlier >= 0])
        with sampler._sequence() as sequence, slots.using() as stream:
            slots.batch.join(slot, sequence, stream)

    def _masks(self, offsets: NDArray[np.int64], at: tuple[Array, ...]) -> NDArray[np.int32]:
        """The sets at these positions, with a bit for each token."""
        assert self.sets is not None
        sizes = self.sets.sizes[at]
        ids = self.sets.ids[ranges(offsets[np.ravel_multi_index(at, self.sets.shape)], sizes)]
        allowed = np.zeros((len(sizes), -(-self.n_vocab // 32) * 32), bool)
        allowed[np.repeat(np.arange(len(sizes)), sizes), ids] = True
        return np.packbits(allowed, axis=-1, bitorder="little").view(np.int32)
