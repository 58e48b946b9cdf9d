"""Gives each generation noise of its own, where one seed has to serve several."""

import contextlib
import dataclasses
import hashlib
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from tokendraw._sampler import RANDOM_SEED, Sampler

# One lock serves every series, since a model that held one could not be copied or pickled.
_lock = threading.Lock()


@dataclasses.dataclass
class SeedSeries:
    """Seeds that follow from one. The first is that seed itself, as a `Sampler` would use it."""

    first: int
    n_taken: int = 0

    @classmethod
    def of(cls, seed: Any) -> "SeedSeries | None":
        """Reads the seed as a request does. There is no series for one that means "at random"."""
        if seed is None or str(seed) in ("-1", "-1.0", str(RANDOM_SEED)):
            return None
        return cls(Sampler(1, seed=seed, capacity=0).seed)

    def take(self, salt: int = 0) -> int:
        with _lock:
            index = self.n_taken
            self.n_taken += 1
        if index == 0 and salt == 0:
            return self.first
        digest = hashlib.blake2b(f"{self.first} {index} {salt}".encode(), digest_size=7).digest()
        # The high bit keeps it from the value that means "at random".
        return int.from_bytes(digest, "little") | 1 << 56


@contextlib.contextmanager
def seeded_generator(device: torch.device, seed: int) -> Iterator[None]:
    """Seeds PyTorch's generator on one device, and afterwards puts its state back."""
    module = torch if device.type == "cpu" else torch.get_device_module(device)
    where = () if device.type == "cpu" else (device,)
    before = module.get_rng_state(*where)
    module.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), *where)
    try:
        yield
    finally:
        module.set_rng_state(before, *where)


def fingerprint(inputs: Iterable[Any], tokens_too: bool) -> int:
    """A checksum of the inputs that a model reads beside the history, or 0 if there are none.

    The noise follows the history, which holds nothing of an image, a sound, an embedding or an
    encoder's text. Without this salt, one seed would give all such inputs the same noise.
    """
    checksum = 0
    for given in inputs:
        for tensor in given.values() if isinstance(given, Mapping) else [given]:
            if isinstance(tensor, torch.Tensor) and (tokens_too or tensor.is_floating_point()):
                values = tensor.detach()
                if values.is_floating_point():
                    # Sums tell inputs apart, and spare a large one the copy to the host.
                    values = values.sum(dim=-1, dtype=torch.float32)
                checksum = zlib.crc32(values.cpu().numpy().tobytes(), checksum)
    return checksum
