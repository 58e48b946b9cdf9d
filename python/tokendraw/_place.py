"""Where a step runs, and how arrays get there and back."""

import functools
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tokendraw import _core
from tokendraw._arrays import Array, HeadRows, Tokens, check_ints, host_ints, is_tensor

Backend: TypeAlias = Literal["auto", "cpu", "cuda", "cuda-emulated"]


def check_backend(backend: Backend) -> Backend:
    if backend not in get_args(Backend):
        raise _core.Error(f"backend: {backend!r} is not one of {', '.join(get_args(Backend))}")
    return backend


@functools.cache
def _is_usable(gpu: Any) -> bool:
    """Whether this build has kernels for the card, and its driver is new enough for them."""
    import torch

    # PyTorch calls AMD's devices "cuda" too.
    if torch.version.cuda is None:
        return False
    with torch.cuda.device(gpu):
        return not _core.cuda_problem()


class Place(NamedTuple):
    gpu: Any = None  # the torch.device that runs the step; None is the host
    caller: Any = None  # the torch.device that gets the results; None is NumPy

    @classmethod
    def of(cls, logits: Array, backend: Backend) -> "Place":
        """Rows on a device that this build cannot run on are copied to the host."""
        if isinstance(logits, HeadRows):
            caller = logits.hidden.device if is_tensor(logits.hidden) else None
            return cls(logits.head._gpu, caller)
        caller = logits.device if is_tensor(logits) else None
        on_gpu = caller is not None and caller.type == "cuda"
        if on_gpu and (backend == "cuda" or (backend == "auto" and _is_usable(caller))):
            return cls(caller, caller)
        if backend == "cuda":
            raise _core.Error("logits: the cuda back end needs them on a GPU")
        return cls(None, caller)

    def bring(self, array: Array | None) -> Array | None:
        if array is None:
            return None
        if self.gpu is None:
            return array.cpu() if is_tensor(array) else array
        import torch

        if isinstance(array, np.ndarray):
            return torch.tensor(array, device=self.gpu)
        return (array if is_tensor(array) else torch.from_dlpack(array)).to(self.gpu)

    def slots(self, values: Tokens | None) -> Array | None:
        """Those on a GPU are not checked, since that would wait for it."""
        if values is None:
            return None
        if not getattr(values, "is_cuda", False):
            named = [slot for slot in host_ints("slots", values).tolist() if slot >= 0]
            if len(set(named)) < len(named):
                raise _core.Error("slots: two rows share a sequence")
        return self.ints("slots", values)

    def ints(self, name: str, values: Tokens) -> Array:
        if self.gpu is None or not is_tensor(values):
            return self.bring(host_ints(name, values))
        import torch

        whole = not values.is_floating_point() and values.dtype is not torch.bool
        check_ints(name, values.shape, whole, values.dtype)
        return values.to(self.gpu, torch.int32).reshape(-1).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: str = "int32") -> Array:
        if self.gpu is None:
            return np.empty(shape, dtype)
        import torch

        return torch.empty(shape, dtype=getattr(torch, dtype), device=self.gpu)

    def give(self, array: Array | None) -> Array:
        """An array from `empty`, as the caller's kind."""
        if array is None or self.caller is None or self.gpu is not None:
            return array
        import torch

        return torch.from_numpy(array).to(self.caller)
