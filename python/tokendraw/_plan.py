import dataclasses
from typing import Literal, NamedTuple

from tokendraw import _core
from tokendraw._arrays import within
from tokendraw._head import Head
from tokendraw._sampler import Sampler
from tokendraw._speculation import Verification

_MOST_BYTES = 2**63 - 1


class Plan(NamedTuple):
    outputs: int  # the rows of logits that one call may bring
    parts: dict[str, tuple[int, int]]  # bytes on the host, and on the device
    host_bytes: int
    device_bytes: int
    total_bytes: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workload:
    """What a sampler must serve. Plain decoding is a target with no draft."""

    role: Literal["draft", "target"] = "target"
    sequences: int = 1
    draft_length: int = 0
    verification: Verification = "shared_noise"
    set_size: int = 256
    context: int = 4096
    threads: int = 1
    backend: Literal["cpu", "cuda"] = "cpu"
    head: Head | None = None

    def plan(self, sampler: Sampler, budget: int | None = None) -> Plan:
        """The memory for this sampler's request. Raises Error where it is over `budget` bytes."""
        limit = None if budget is None else within("budget", budget, 0, _MOST_BYTES)
        outputs, parts = self._checked().plan(sampler._request, limit)
        host, device = map(sum, zip(*parts.values(), strict=True))
        return Plan(outputs, parts, host, device, host + device)

    def most_sequences(self, sampler: Sampler, budget: int) -> int:
        """How many sequences with this sampler's request fit `budget` bytes. It may be 0."""
        limit = within("budget", budget, 0, _MOST_BYTES)
        return self._checked().most_sequences(sampler._request, limit)

    def _checked(self) -> _core.Workload:
        if self.role not in ("draft", "target"):
            raise _core.Error(f"role: {self.role!r} is neither draft nor target")
        if self.backend not in ("cpu", "cuda"):
            raise _core.Error(f"backend: {self.backend!r} is neither cpu nor cuda")
        return _core.Workload(
            self.role == "draft",
            within("sequences", self.sequences),
            within("draft_length", self.draft_length),
            self.verification,
            within("set_size", self.set_size),
            within("context", self.context),
            within("threads", self.threads),
            self.backend == "cuda",
            None if self.head is None else self.head._core,
        )
