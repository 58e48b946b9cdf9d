"""Arrays of NumPy, PyTorch and other DLPack frameworks, made ready for the extension."""

import operator
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokendraw._core import Error

# A NumPy array, a PyTorch tensor, or anything else that has `__dlpack__`.
Array: TypeAlias = Any
# A token id, or a list or array of them.
Tokens: TypeAlias = Any

_DLPACK_CUDA = 2
_modules = sys.modules


class HeadRows:
    """The rows of some hidden states, which every call takes in place of logits."""

    # The short calls on the host take only arrays.
    is_cpu = False

    def __init__(self, head: Any, hidden: Array) -> None:
        self.head = head
        self.hidden = hidden

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return int(self.hidden.ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.hidden.shape[:-1], self.head.n_vocab)

    def reshape(self, *shape: int) -> "HeadRows":
        """Rearranges the rows. The last size is theirs, and stays."""
        return HeadRows(self.head, self.hidden.reshape(*shape[:-1], self.head.width))


def is_tensor(value: object) -> bool:
    """Whether it is PyTorch's, without importing PyTorch."""
    torch = _modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def export(array: Array) -> object:
    """A tensor's own `__dlpack__` costs more than a short row's draw, and orders streams."""
    torch = _modules.get("torch")
    return torch.to_dlpack(array) if torch and isinstance(array, torch.Tensor) else array


def as_logits(logits: Array) -> Array:
    """The array itself, unless it is a list, float64, or has rows that are not dense and apart."""
    if isinstance(logits, np.ndarray):
        if logits.dtype.kind == "f" and (logits.itemsize > 4 or not logits.dtype.isnative):
            return logits.astype(np.float32, order="C")
        return _separate_rows(logits)
    if is_tensor(logits):
        if logits.dtype is _modules["torch"].float64:
            logits = logits.float()
        return _separate_rows(logits)
    if isinstance(logits, HeadRows):
        return logits
    if isinstance(logits, list | tuple):
        return np.array(logits, dtype=np.float32)
    if not hasattr(logits, "__dlpack__"):
        raise TypeError(f"logits: {type(logits).__name__} is not an array")
    if logits.__dlpack_device__()[0] == _DLPACK_CUDA:
        # PyTorch lends the stream and the memory for results. This makes no copy.
        import torch

        return as_logits(torch.from_dlpack(logits))
    return logits


def as_mask(mask: Array | None) -> Array | None:
    """A bit for each token, in 32-bit words."""
    if mask is None:
        return None
    if isinstance(mask, bytes | bytearray):
        return np.frombuffer(mask + bytes(-len(mask) % 4), dtype=np.int32)
    if not hasattr(mask, "__dlpack__"):
        raise TypeError(f"mask: {type(mask).__name__} is not an array of bools or 32-bit words")
    if str(getattr(mask, "dtype", "")).endswith("bool"):
        return _packed(mask)
    return _separate_rows(mask)


def _packed(allowed: Array) -> Array:
    if not is_tensor(allowed):
        padding = [(0, 0)] * (allowed.ndim - 1) + [(0, -allowed.shape[-1] % 32)]
        bits = np.packbits(np.pad(allowed, padding), axis=-1, bitorder="little")
        return np.ascontiguousarray(bits).view(np.int32)
    import torch

    padded = torch.nn.functional.pad(allowed.int(), (0, -allowed.shape[-1] % 32))
    places = torch.arange(32, dtype=torch.int32, device=allowed.device)
    return (padded.unflatten(-1, (-1, 32)) << places).sum(-1, dtype=torch.int32)


def _separate_rows(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        if array.flags.c_contiguous:
            return array
        strides = [stride / array.itemsize for stride in array.strides]
    elif is_tensor(array) and not array.is_contiguous():
        strides = array.stride()
    else:
        return array
    if strides[-1] == 1 and min(strides[:-1], default=0) >= array.shape[-1]:
        return array
    return array.contiguous() if is_tensor(array) else np.ascontiguousarray(array)


def within(name: str, value: int, low: int = 0, high: int = 2**31 - 1) -> int:
    """The extension would refuse a number that does not fit its type without naming it."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name}: {value!r} is not an integer")
    if not low <= value <= high:
        raise Error(f"{name}: {value} is outside {low} to {high}")
    return operator.index(value)


def host_ints(name: str, values: Tokens) -> NDArray[np.int32]:
    """One number, one row of them or one column, as a dense row."""
    given = np.asarray(values.cpu() if is_tensor(values) else values)
    check_ints(name, given.shape, given.size == 0 or given.dtype.kind in "iu", given.dtype)
    given = given.reshape(-1)
    narrow = np.ascontiguousarray(given, np.int32)
    if not np.can_cast(given.dtype, np.int32) and (wrapped := given[narrow != given]).size:
        raise Error(f"{name}: {wrapped[0]} does not fit 32 bits")
    return narrow


def check_ints(name: str, shape: tuple[int, ...], whole: bool, dtype: object) -> None:
    if not whole:
        raise TypeError(f"{name}: the type must be an integer, not {dtype}")
    if sum(size > 1 for size in shape) > 1:
        raise Error(f"{name}: the shape {tuple(shape)} is not one row")
