"""Runs the library's batch where the logits are, on the caller's stream and with its arrays."""

import contextlib
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tokendraw import _core
from tokendraw._arrays import Array, HeadRows, Tokens, as_logits, as_mask, export, within
from tokendraw._details import Details, Layout
from tokendraw._place import Backend, Place, check_backend
from tokendraw._results import Draws

# A PyTorch operator takes only tensors and numbers, so it finds a batch here.
BY_HANDLE: "weakref.WeakValueDictionary[int, Slots]" = weakref.WeakValueDictionary()
_handles = itertools.count()


class Slots:
    """The extension releases the GIL, so every use of `batch` holds `lock`."""

    def __init__(self, n_vocab: int, n_slots: int, threads: int, backend: Backend) -> None:
        self.n_vocab = n_vocab
        self.backend = check_backend(backend)
        self.may_use_host = backend in ("auto", "cpu")
        self.lock = threading.Lock()
        # Without threads, all the batches of the calling thread share one scratch memory.
        self.threads = within("threads", threads, 1)
        self.batch = _core.Batch(n_vocab, n_slots, 0 if threads == 1 else threads)
        self.on_host = True
        self.gpu: Any = None  # the torch.device that holds the sequences
        self.handle = -1

    def registered(self) -> "Slots":
        """Gives it a `handle`."""
        self.handle = next(_handles)
        BY_HANDLE[self.handle] = self
        return self

    @contextlib.contextmanager
    def using(self) -> Iterator[int]:
        """Holds the lock, and gives the stream for calls on the batch."""
        with self.lock:
            yield _current_stream(self.gpu)

    def move(self, gpu: Any = None, emulated: bool = False) -> None:
        """The caller holds the lock."""
        on_host = gpu is None and not emulated
        if gpu == self.gpu and on_host == self.on_host:
            return
        backend = _core.Backend.cuda_emulated if emulated else _core.Backend.cpu
        streams = _current_stream(self.gpu), _current_stream(gpu)
        if gpu is None:
            self.batch.move_to(backend, *streams)
        else:
            with sys.modules["torch"].cuda.device(gpu):
                self.batch.move_to(_core.Backend.cuda, *streams)
        self.gpu, self.on_host = gpu, on_host

    def accept(self, tokens: Tokens, slots: Tokens | None) -> None:
        with self.using() as stream:
            place = Place(self.gpu)
            ids = place.ints("tokens", tokens)
            self.batch.accept(export(ids), export(self.chosen(place, slots, len(ids))), stream)

    def sample(self, logits: Array, masks: Array | None, slots: Tokens | None) -> Array:
        if slots is None:
            quick = self.sample_in_place if self.on_host else self.sample_on_device
            if (tokens := quick(logits, masks)) is not None:
                return tokens
        return self.step(logits, masks, slots, accept=True)

    def sample_on_device(self, logits: Array, masks: Array | None) -> Array | None:
        """The usual call on a device, kept short. Returns None where `step` is needed."""
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(logits, torch.Tensor):
            return None
        device = logits.device
        if masks is not None and getattr(masks, "device", None) != device:
            return None
        try:
            with self.lock:
                gpu = self.gpu
                if self.on_host or not (logits.is_cpu if gpu is None else device == gpu):
                    return None
                n_rows = logits.shape[0] if logits.ndim == 2 else 1
                tokens = logits.new_empty(n_rows, dtype=torch.int32)
                # Scratch that is kept between calls could be freed under a graph that captured it.
                n_bytes = self.batch.step_scratch_bytes(n_rows)
                scratch = logits.new_empty(n_bytes, dtype=torch.uint8)
                self.batch.sample_on_device(
                    torch.to_dlpack(logits),
                    masks if masks is None else export(masks),
                    tokens.data_ptr(),
                    scratch.data_ptr(),
                    _current_stream(gpu),
                )
        except (TypeError, _core.Error):
            return None
        return tokens

    def sample_in_place(self, logits: Array, masks: Array | None) -> Array | None:
        """The usual call on the host, kept short. Returns None where `step` is needed."""
        if not (self.may_use_host and getattr(logits, "is_cpu", True)):
            return None
        exported = export(logits)
        try:
            with self.lock:
                if not self.on_host:
                    return None
                tokens = self.batch.sample_rows(exported, masks if masks is None else export(masks))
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
        details: Details | None = None,
    ) -> Any:
        """Returns the tokens, or Draws where details are wanted."""
        logits = as_logits(logits)
        place = Place.of(logits, self.backend)
        step = self.rows(place, logits, as_mask(masks))
        step.set_options(export(self.chosen(place, slots, step.n_rows)), accept, None)
        if details is None:
            tokens = place.empty((step.n_rows,))
            step.want_tokens(export(tokens))
            self.run(place, step)
            return place.give(tokens)
        read_details = self.want_details(place, step, details, (step.n_rows,))
        self.run(place, step)
        return read_details()

    def rows(self, place: Place, logits: Array, masks: Array | None) -> _core.Step:
        on_gpu = place.gpu is not None
        head = None
        if isinstance(logits, HeadRows):
            logits, head = logits.hidden, logits.head._core
        return _core.Step(
            self.n_vocab, on_gpu, export(place.bring(logits)), export(place.bring(masks)), head
        )

    def chosen(self, place: Place, slots: Tokens | None, n_rows: int) -> Array | None:
        chosen = place.slots(slots)
        if chosen is None and n_rows > self.batch.n_slots:
            raise _core.Error(f"{n_rows} rows need as many sequences, not {self.batch.n_slots}")
        if chosen is not None and len(chosen) != n_rows:
            raise _core.Error(f"slots: {len(chosen)} are given for {n_rows} rows")
        return chosen

    def want_details(
        self, place: Place, step: _core.Step, details: Details, shape: tuple[int, ...]
    ) -> Callable[[], Draws]:
        """Returns what reads them after the step. Its rows have `shape`, sequences first."""
        with self.lock:
            layout = Layout.of(details, shape[0], self.n_vocab, self.batch.requested_top)
        n_rows = step.n_rows
        draws = place.empty((n_rows, 5))
        top, kept = (place.empty((n_rows, n, 4)) if n else None for n in (layout.top, layout.kept))
        rows = place.empty((n_rows, self.n_vocab), "float32") if layout.processed else None
        arrays = (place.bring(layout.row_options), draws, top, kept, rows)
        step.want_details(layout.attempt, layout.logprobs, *map(export, arrays))
        ranks = place.empty((n_rows,)) if details.ranks else None
        if ranks is not None:
            step.want_ranks(export(ranks))

        def read() -> Draws:
            results = (
                None if array is None else place.give(array).reshape(*shape, *array.shape[1:])
                for array in (*arrays[1:], ranks)
            )
            return Draws._of(bool(layout.logprobs), *results)

        return read

    def run(self, place: Place, work: _core.Step | _core.Drafts) -> None:
        with self.lock:
            self.move(place.gpu, self.backend == "cuda-emulated")
            scratch = None
            if not self.on_host:
                scratch = place.empty((self.batch.scratch_bytes(work),), "uint8")
            self.batch.run(work, export(scratch), _current_stream(self.gpu))


def _current_stream(gpu: Any) -> int:
    """By the call that PyTorch's own compiler emits: the public one makes an object each time."""
    return 0 if gpu is None else int(sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu.index))
