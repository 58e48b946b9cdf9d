"""Sequences in numbered slots, which follow the logits between the host and a GPU."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from tokendraw import _core
from tokendraw._arrays import Array, Tokens, as_logits, as_mask, export, within
from tokendraw._place import Backend, Place, check_backend
from tokendraw._results import Draws

LogProbs: TypeAlias = Literal["raw", "final"]
Store: TypeAlias = _core.HostSlots | _core.DeviceSlots


class Details(NamedTuple):
    logprobs: LogProbs | None = None
    top: int = 0
    kept: bool | int = False
    processed: bool = False


class Slots:
    """The extension releases the GIL, so every use of `store` holds `lock`."""

    def __init__(self, n_vocab: int, n_slots: int, threads: int, backend: Backend) -> None:
        self.n_vocab = n_vocab
        self.n_slots = n_slots
        self.backend = check_backend(backend)
        self.may_use_host = backend in ("auto", "cpu")
        self.lock = threading.Lock()
        self.occupied: set[int] = set()
        self.host = _core.HostSlots(n_vocab, n_slots, within("threads", threads, 1))
        self.store: Store = self.host
        self.gpu: Any = None

    @contextlib.contextmanager
    def using(self) -> Iterator[Store]:
        with self.lock:
            _use_current_stream(self.store, self.gpu)
            yield self.store

    def move_to_host(self) -> None:
        if self.store is self.host:
            return
        _use_current_stream(self.store, self.gpu)
        for slot in self.occupied:
            self.host.join(slot, self.store.read(slot))
        self.store, self.gpu = self.host, None

    def _move(self, gpu: Any) -> None:
        emulated = self.backend == "cuda-emulated"
        if gpu == self.gpu and not (emulated and self.store is self.host):
            return
        self.move_to_host()
        if gpu is None and not emulated:
            return
        # The library stays on the device that is current now.
        with contextlib.nullcontext() if gpu is None else sys.modules["torch"].cuda.device(gpu):
            device = _core.DeviceSlots(self.n_vocab, self.n_slots, emulated)
        _use_current_stream(device, gpu)
        for slot in self.occupied:
            device.join(slot, self.host.borrow(slot))
        for slot in self.occupied:
            self.host.leave(slot)
        self.store, self.gpu = device, gpu

    def accept(self, tokens: Tokens, slots: Tokens | None) -> None:
        with self.using() as store:
            place = Place(self.gpu)
            ids = place.ints("tokens", tokens)
            store.accept(export(ids), export(self.chosen(place, slots, len(ids))))

    def sample_in_place(self, logits: Array, masks: Array | None) -> Array | None:
        """The usual call on the host, kept short. Returns None where `step` is needed."""
        if not (self.may_use_host and getattr(logits, "is_cpu", True)):
            return None
        exported = export(logits)
        try:
            with self.lock:
                if self.store is not self.host:
                    return None
                tokens = self.host.sample_rows(exported, masks if masks is None else export(masks))
        except (TypeError, _core.Error):
            return None
        return tokens if exported is logits else sys.modules["torch"].from_numpy(tokens)

    def step(
        self,
        logits: Array,
        masks: Array | None,
        slots: Tokens | None,
        *,
        accept: bool,
        attempt: int = 0,
        details: Details | None = None,
    ) -> Any:
        """Returns the tokens, or Draws where details are wanted."""
        logits = as_logits(logits)
        place = Place.of(logits, self.backend)
        step = self.rows(place, logits, as_mask(masks))
        chosen = self.chosen(place, slots, step.n_rows)
        step.set_options(export(chosen), accept, within("attempt", attempt), None)
        if details is None:
            tokens = place.empty((step.n_rows,))
            step.want_tokens(export(tokens))
            self.run(place, step)
            return place.give(tokens)
        read_details = self.want_details(place, step, details)
        self.run(place, step)
        return read_details((step.n_rows,))

    def rows(self, place: Place, logits: Array, masks: Array | None) -> _core.Step:
        on_gpu = place.gpu is not None
        return _core.Step(
            self.n_vocab, on_gpu, export(place.bring(logits)), export(place.bring(masks))
        )

    def chosen(self, place: Place, slots: Tokens | None, n_rows: int) -> Array | None:
        chosen = place.slots(slots)
        if chosen is None and n_rows > self.n_slots:
            raise _core.Error(f"{n_rows} rows need as many sequences, not {self.n_slots}")
        if chosen is not None and len(chosen) != n_rows:
            raise _core.Error(f"slots: {len(chosen)} are given for {n_rows} rows")
        return chosen

    def want_details(
        self, place: Place, step: _core.Step, details: Details
    ) -> Callable[[tuple[int, ...]], Draws]:
        """Returns what reads them after the step, with its rows in the given shape."""
        n_rows = step.n_rows
        draws = place.empty((n_rows, 5))
        top = self._candidates(place, n_rows, "top", details.top)
        kept = self._candidates(place, n_rows, "kept", details.kept)
        rows = place.empty((n_rows, self.n_vocab), "float32") if details.processed else None
        logprobs = details.logprobs or (None if top is None else "raw")
        step.want_details(export(draws), logprobs, export(top), export(kept), export(rows))

        def read(shape: tuple[int, ...]) -> Draws:
            arrays = (
                None if array is None else place.give(array).reshape(*shape, *array.shape[1:])
                for array in (draws, top, kept, rows)
            )
            return Draws._of(bool(logprobs), *arrays)

        return read

    def run(self, place: Place, work: _core.Step | _core.Drafts) -> None:
        with self.lock:
            self._move(place.gpu)
            if isinstance(self.store, _core.HostSlots):
                self.store.run(work)
                return
            _use_current_stream(self.store, self.gpu)
            scratch = place.empty((self.store.scratch_bytes(work),), "uint8")
            self.store.run(work, export(scratch))

    def _candidates(self, place: Place, n_rows: int, name: str, count: bool | int) -> Array | None:
        size = self.n_vocab if count is True else min(within(name, count), self.n_vocab)
        return place.empty((n_rows, size, 4)) if size else None


def _use_current_stream(store: Store, gpu: Any) -> None:
    if gpu is not None and isinstance(store, _core.DeviceSlots):
        store.use_stream(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)
