"""An output layer that computes only the logits that can matter. docs/head.md is the manual."""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokendraw import _core
from tokendraw._arrays import Array, HeadRows, as_logits, export, is_tensor, within
from tokendraw._place import Backend, Place, check_backend


class HeadInfo(NamedTuple):
    bits: int  # for each weight that the screen codes; 0 while there is no screen
    from_cache: bool
    expected_share: float  # of the weights' bytes, that a step with a cut reads
    screen_bytes: int
    host_bytes: int  # all that the head has allocated
    device_bytes: int
    rows: int  # hidden states that were drawn from on the CPU
    exact_logits: int  # that were computed for them


class Head:
    """An output layer of shape (vocabulary, width). `head(hidden)` takes the place of logits.

    A logit is `scale * (weight @ hidden + bias)`, and with a soft cap c, `c * tanh(logit / c)`. The
    weight is read in place, and must not change. `calibration` is a matrix of hidden states, or a
    function that gives one; without it, a head on the CPU learns from its first 256 rows. `risk` is
    the most that the chance of a step unlike the dense one may be. With `draft`, steps are only
    close to the dense ones. `cache` is a folder for screens, or True for the usual one.
    """

    def __init__(
        self,
        weight: Array,
        bias: Array | None = None,
        calibration: Array | Callable[[], Array] | None = None,
        risk: float = 0,
        *,
        scale: float = 1,
        soft_cap: float | None = None,
        draft: bool = False,
        threads: int = 1,
        cache: str | os.PathLike[str] | bool = False,
        progress: bool = False,
        simd: str = "",
        backend: Backend = "auto",
    ) -> None:
        given = _array("weight", weight)
        if given.ndim != 2:
            raise _core.Error(f"weight: the shape {tuple(given.shape)} is not (vocabulary, width)")
        self.n_vocab = within("vocabulary", given.shape[0], 1, _core.MAX_VOCABULARY)
        self.width = within("width", given.shape[1], 1, _core.MAX_WIDTH)
        self.is_draft = draft
        place = Place.of(given, check_backend(backend))
        self._gpu = place.gpu
        self._weight = place.bring(_aligned(given))
        self._bias: Array = None if bias is None else place.bring(_floats("bias", bias))
        if self._bias is not None and tuple(self._bias.shape) != (self.n_vocab,):
            raise _core.Error(f"bias: the shape {tuple(self._bias.shape)} is not ({self.n_vocab},)")
        # PyTorch counts a tensor's changes in place, such as an optimiser's steps.
        given_arrays: list[Array] = [weight, bias]
        tensors = (each for each in given_arrays if is_tensor(each) and not each.is_inference())
        self._versions = [(each, each._version) for each in tensors]

        def calibrate() -> NDArray[np.float32]:
            states = _floats("calibration", calibration() if callable(calibration) else calibration)
            self._check_width("calibration", states)
            return states

        kind = _core.Backend.cuda_emulated if backend == "cuda-emulated" else _core.Backend.cpu
        with contextlib.ExitStack() as stack:
            if self._gpu is not None:
                kind = _core.Backend.cuda
                cuda = sys.modules["torch"].cuda
                stack.enter_context(cuda.device(self._gpu))
                cuda.synchronize()
            self._core = _core.Head(
                kind,
                export(self._weight),
                export(self._bias),
                scale,
                soft_cap or 0,
                None if calibration is None else calibrate,
                risk,
                draft,
                _core.screen_cache() if cache is True else os.fspath(cache or ""),
                within("threads", threads, 1),
                simd,
                progress,
            )

    def __call__(self, hidden: Array) -> HeadRows:
        """A row for each hidden state. Nothing is computed until a call draws from them."""
        if self.is_stale:
            raise _core.Error("weight: it has changed since the head was made; make a new one")
        states = _array("hidden", hidden)
        self._check_width("hidden", states)
        if self._gpu is not None:
            return HeadRows(self, Place(self._gpu).bring(states))
        return HeadRows(self, states)

    def logits(self, hidden: Array) -> Array:
        """All the logits, as float32, by the arithmetic that draws use."""

        def write(states: object, out: object) -> None:
            cuda = self._gpu and sys.modules["torch"].cuda.current_stream(self._gpu)
            self._core.write_logits(states, out, cuda.cuda_stream if cuda else 0)

        return self._written(hidden, write)

    def bounds(self, hidden: Array) -> Array:
        """The screen's upper bounds on the logits, or a drafter's estimates. On the CPU."""
        return self._written(hidden, self._core.write_bounds)

    @property
    def info(self) -> HeadInfo:
        return HeadInfo(*self._core.info())

    @property
    def is_stale(self) -> bool:
        """Whether PyTorch has changed the weight or the bias since the head was made."""
        return any(tensor._version != version for tensor, version in self._versions)

    def __repr__(self) -> str:
        bits = self.info.bits
        screen = f"a {bits}-bit screen" if bits else "no screen"
        return f"<{type(self).__name__} of {self.n_vocab} tokens by {self.width}, with {screen}>"

    def _written(self, hidden: Array, write: Callable[[object, object], None]) -> Array:
        rows = self(hidden)
        place = Place.of(rows, "auto")
        states: Array = place.bring(rows.hidden.reshape(-1, self.width))
        dense = states.contiguous() if is_tensor(states) else np.ascontiguousarray(states)
        out = place.empty((math.prod(rows.shape[:-1]), self.n_vocab), "float32")
        write(export(dense), export(out))
        return place.give(out).reshape(rows.shape)

    def _check_width(self, name: str, states: Array) -> None:
        if tuple(states.shape[-1:]) != (self.width,):
            raise _core.Error(
                f"{name}: the shape {tuple(states.shape)} does not end in {self.width}"
            )


def _array(name: str, given: Array) -> Array:
    """A NumPy array or a tensor without gradients, whose rows are dense."""
    if not (hasattr(given, "__dlpack__") or isinstance(given, list | tuple)):
        raise TypeError(f"{name}: {type(given).__name__} is not an array")
    array = as_logits(given.detach() if is_tensor(given) else given)
    return array if is_tensor(array) or isinstance(array, np.ndarray) else np.from_dlpack(array)


def _aligned(array: Array) -> Array:
    """A checkpoint that is mapped from its file may start at any byte, and is then copied."""
    if not is_tensor(array):
        return np.require(array, requirements="A")
    return array.clone() if array.data_ptr() % array.element_size() else array


def _floats(name: str, given: Array) -> NDArray[np.float32]:
    array = _array(name, given)
    return np.require(array.float().cpu() if is_tensor(array) else array, np.float32, ["C", "A"])
