import operator
import sys
from collections.abc import Iterable

from tokendraw import _core, _speculation
from tokendraw._arrays import Array, Tokens, within
from tokendraw._details import Details, LogProbs, PerRow
from tokendraw._place import Backend
from tokendraw._results import Draws
from tokendraw._sampler import Sampler
from tokendraw._slots import Slots
from tokendraw._speculation import Proposal, Verdicts, Verification

_MOST_SLOTS = 1 << 20
# What a pickle holds: n_vocab, threads, the back end, and each slot's saved sampler.
_State = tuple[int, int, Backend, list[bytes | None]]


class Batch:
    """Sequences in numbered slots, each with its own request, that draw in one call.

    It holds copies: `batch[slot] = sampler` copies one in and `batch[slot]` copies one out. Row i
    of the logits belongs to slot i unless a call gives `slots`; no two rows may share one. With
    logits on a GPU the sequences move there, and calls are queued on PyTorch's current stream.
    """

    def __init__(
        self, samplers: Iterable[Sampler], *, threads: int = 1, backend: Backend = "auto"
    ) -> None:
        members = list(samplers)
        if not members:
            raise _core.Error("samplers: there are none; Batch.empty makes empty slots")
        self._slots = Slots(members[0].n_vocab, len(members), threads, backend).registered()
        for slot, sampler in enumerate(members):
            self[slot] = sampler

    @classmethod
    def empty(
        cls, n_vocab: int, n_slots: int, *, threads: int = 1, backend: Backend = "auto"
    ) -> "Batch":
        n_vocab = within("n_vocab", n_vocab, 1, _core.MAX_VOCABULARY)
        n_slots = within("n_slots", n_slots, 1, _MOST_SLOTS)
        batch = cls.__new__(cls)
        batch._slots = Slots(n_vocab, n_slots, threads, backend).registered()
        return batch

    def sample(
        self, logits: Array, masks: Array | None = None, *, slots: Tokens | None = None
    ) -> Array:
        """Draws and accepts a token for each row. A row that fails gets -1, and accepts nothing.

        A sequence that was made with `can_rewind` gets -1 - n where it has taken back n tokens.
        """
        pool = self._slots
        if "torch._dynamo" in sys.modules and _is_traced(logits):
            from tokendraw._torch import sample

            return sample(pool.handle, logits, masks, slots)
        return pool.sample(logits, masks, slots)

    def draw(
        self,
        logits: Array,
        masks: Array | None = None,
        *,
        slots: Tokens | None = None,
        accept: bool = False,
        attempt: PerRow[int] = 0,
        logprobs: PerRow[LogProbs | None] = None,
        top: PerRow[int | None] = None,
        kept: PerRow[bool | int] = False,
        processed: PerRow[bool] = False,
        ranks: bool = False,
    ) -> Draws:
        """As `Sampler.draw`, with a status for each row.

        `attempt` and each detail are one value for all the rows, or a list with one for each.
        A rank counts the tokens with at least the drawn one's logit, in the distribution that
        `logprobs` describes. Like `top`, it makes that "raw" where nothing else sets it.
        """
        details = Details(logprobs, top, kept, processed, attempt, ranks)
        draws: Draws = self._slots.step(logits, masks, slots, accept=accept, details=details)
        return draws

    def verify(
        self,
        drafts: Tokens,
        logits: Array,
        masks: Array | None = None,
        *,
        slots: Tokens | None = None,
        parents: Tokens | None = None,
        sets: Iterable[Array] | None = None,
        verification: Verification | None = None,
        logprobs: PerRow[LogProbs | None] = None,
        top: PerRow[int | None] = None,
        ranks: bool = False,
    ) -> Verdicts:
        """As `Sampler.verify`, with a draft for each sequence; -1 pads the shorter ones.

        Logits and masks have as many rows for each sequence as the longest draft needs.
        """
        return _speculation.verify(
            self._slots,
            drafts,
            logits,
            masks,
            slots=slots,
            parents=parents,
            sets=sets,
            verification=verification,
            details=Details(logprobs, top, ranks=ranks),
        )

    def propose(
        self,
        logits: Array,
        n_drafted: int,
        masks: Array | None = None,
        *,
        slots: Tokens | None = None,
        set_size: int = 256,
    ) -> Proposal:
        """As `Sampler.propose`. A row that fails gets -1."""
        draws, sets = _speculation.propose(
            self._slots, logits, masks, slots=slots, n_drafted=n_drafted, set_size=set_size
        )
        return Proposal(draws.tokens, sets)

    def accept(self, tokens: Tokens, *, slots: Tokens | None = None) -> None:
        """Adds a token to each row's sequence. One outside the vocabulary, like -1, is skipped."""
        self._slots.accept(tokens, slots)

    def roll_back(self, slot: int, count: int) -> None:
        """Forgets a sequence's newest tokens, or all where it has fewer."""
        with self._slots.using() as stream:
            self._slots.batch.roll_back(self._index(slot), within("roll_back", count), stream)

    def __len__(self) -> int:
        return self._slots.batch.n_slots

    def __contains__(self, slot: int) -> bool:
        with self._slots.lock:
            return slot in range(len(self)) and self._slots.batch.holds(slot)

    def __getitem__(self, slot: int) -> Sampler:
        with self._slots.using() as stream:
            sequence = self._slots.batch.read(self._index(slot), stream)
        return Sampler._of(sequence, self._slots.backend)

    def __setitem__(self, slot: int, sampler: Sampler) -> None:
        with sampler._sequence() as sequence, self._slots.using() as stream:
            self._slots.batch.join(self._index(slot), sequence, stream)

    def __delitem__(self, slot: int) -> None:
        with self._slots.using() as stream:
            self._slots.batch.leave(self._index(slot), stream)

    def __getstate__(self) -> _State:
        saved = [self[slot].save() if slot in self else None for slot in range(len(self))]
        return self._slots.n_vocab, self._slots.threads, self._slots.backend, saved

    def __setstate__(self, state: _State) -> None:
        n_vocab, threads, backend, saved = state
        self._slots = Slots(n_vocab, len(saved), threads, backend).registered()
        for slot, sampler in enumerate(saved):
            if sampler is not None:
                self[slot] = Sampler.restore(sampler)

    def __repr__(self) -> str:
        n_held = sum(slot in self for slot in range(len(self)))
        slots = self._slots
        place = slots.gpu or ("cpu" if slots.on_host else "cuda-emulated")
        name = type(self).__name__
        return f"<{name} of {slots.n_vocab} tokens, {n_held} of {len(self)} slots used, on {place}>"

    def _index(self, slot: int) -> int:
        if not 0 <= slot < len(self):
            raise IndexError(f"slot: {slot} is outside 0 to {len(self) - 1}")
        return operator.index(slot)


def _is_traced(logits: Array) -> bool:
    torch = sys.modules["torch"]
    return bool(torch.compiler.is_compiling()) and isinstance(logits, torch.Tensor)
