"""Runs a request over tokens that were already drawn, a few rows of logits at a time.

The positions are dealt into lanes. A lane is a stretch of one sequence, in a slot of its own that
starts with the history before that stretch. A step takes the next position of each lane, so even a
single long sequence fills a step, and no step needs more memory than a few rows.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokendraw import _core, _schema
from tokendraw._arrays import Array, as_logits, export, is_tensor
from tokendraw._details import Details
from tokendraw._kept import KeptSets, ranges
from tokendraw._place import Backend, Place
from tokendraw._results import Draws, Status
from tokendraw._sampler import Sampler
from tokendraw._slots import Slots

# A step takes a small share of the rows, which bounds its memory. The host is quickest with as few
# as stay in its cache, and a GPU needs many to be busy.
_SHARE_ON_HOST, _MOST_LANES_PER_THREAD = 1 / 64, 4
_SHARE_ON_GPU, _MOST_LANES_ON_GPU = 1 / 16, 256


@dataclasses.dataclass
class Chain:
    """The stages to run. Kept sets, where there are any, apply from stage `sets_from` on."""

    sampler: Sampler
    sets_from: int = 0

    def __post_init__(self) -> None:
        if self.sampler._request.post_thinking is not None:
            raise _core.Error("post_thinking: score the tokens of each phase with its own settings")
        self.stages = self.sampler.stages
        self.learns = any(_schema.STAGES[name].learns for name in self.stages)
        self.settings = {each.name: each.default for each in _schema.SETTINGS}
        self.settings |= _core.changed_settings(self.sampler._request)

    @classmethod
    def for_sets(cls, make: Callable[[dict[str, Any]], Sampler]) -> "Chain":
        """The chain without the cuts that sets replace. `make` takes settings to override.

        A stage such as smoothing depends on which tokens it sees. Where a cut follows one, the set
        tells nothing of those tokens, so the chain runs as it is up to that stage.
        """
        whole = cls(make({}))
        cuts = [i for i, name in enumerate(whole.stages) if _schema.STAGES[name].cuts]
        before_a_cut = range(cuts[-1] if cuts else 0)
        sets_from = max((i + 1 for i in before_a_cut if whole.reads_survivors(i)), default=0)
        # It includes those that do not run now, since a dialect may skip them only for mirostat.
        dropped = {name for name, stage in _schema.STAGES.items() if stage.cuts}
        dropped -= set(whole.stages[:sets_from])
        off = {
            each.name: each.default
            for each in _schema.SETTINGS
            if each.turns_on and dropped.intersection(each.stages)
        }
        chain = cls(make(off), sets_from)
        rest = [name for name in whole.stages[sets_from:] if not _schema.STAGES[name].cuts]
        if chain.stages != whole.stages[:sets_from] + rest:
            raise _core.Error(
                "kept: in this order of stages the sets cannot replace the cuts; leave them out"
            )
        return chain

    def reads_survivors(self, index: int) -> bool:
        """Whether what the stage makes of one logit depends on the others."""
        stage = _schema.STAGES[self.stages[index]]
        is_fixed = stage.name == "temperature" and self.settings["dynatemp_range"] == 0
        return not (stage.edits or stage.cuts or is_fixed)

    def start(self, prompt: NDArray[np.int32], seed_stream: int) -> Sampler:
        sampler = self.sampler.clone()
        # Both passes must toss XTC's coins alike, so a seed is picked now if there is none.
        sampler.set_seed(self.sampler.seed, seed_stream)
        sampler.accept_prompt(prompt)
        return sampler


class _Lane(NamedTuple):
    sequence: int
    times: NDArray[np.intp]


@dataclasses.dataclass
class Step:
    """One position of each of some lanes. Its arrays have a row for each."""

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
    chain: Chain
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
        """Every position that is not padding. A step's tokens are accepted when the next begins."""
        place = Place.of(logits, self.backend)
        n_vocab = self.chain.sampler.n_vocab
        threads = sys.modules["torch"].get_num_threads() if is_tensor(logits) else 1
        share, most = _SHARE_ON_HOST, _MOST_LANES_PER_THREAD * threads
        if place.gpu is not None:
            share, most, threads = _SHARE_ON_GPU, _MOST_LANES_ON_GPU, 1
        width = min(max(int(self.tokens.size * share), 1), most)
        slots = Slots(n_vocab, width, min(threads, width), self.backend)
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
                sequences, times = (place.give(place.bring(axis.copy())) for axis in at)
                step = Step(
                    self.chain,
                    slots,
                    place,
                    (sequences, times),
                    lanes=place.bring(np.arange(len(going), dtype=np.int32)),
                    tokens=place.bring(self.tokens[at]),
                    logits=as_logits(logits[sequences, times]),
                    masks=None if offsets is None else self._masks(offsets, at),
                )
                yield step
                slots.accept(step.tokens, None)

    def _lanes(self, width: int) -> list[_Lane]:
        """The longest come first, so the lanes that still go on are a step's first slots."""
        # What mirostat and adaptive-p have learnt at a position depends on all the rows before it.
        n_each = 1 if self.chain.learns else max(width // max(len(self.tokens), 1), 1)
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
        allowed = np.zeros((len(sizes), -(-self.chain.sampler.n_vocab // 32) * 32), bool)
        allowed[np.repeat(np.arange(len(sizes)), sizes), ids] = True
        return np.packbits(allowed, axis=-1, bitorder="little").view(np.int32)
