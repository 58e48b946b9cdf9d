import contextlib
import reprlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tokendraw import _core, _schema, _speculation
from tokendraw._arrays import Array, Tokens, export, host_ints, within
from tokendraw._details import Details, LogProbs
from tokendraw._place import Backend
from tokendraw._results import Draw, Draws, Rewind, RowError, Status
from tokendraw._settings import Request, as_json
from tokendraw._slots import Slots
from tokendraw._speculation import Proposal, Verdict, Verification
from tokendraw._tokenizer import Tokenizer
from tokendraw._vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tokendraw._keywords import Keywords

# The library takes this seed to mean "choose at random".
RANDOM_SEED = 0xFFFFFFFF


class Sampler:
    """One text being generated: its settings, its history, and what the stages have learnt.

    Settings come as keywords, as a `request` (a mapping or JSON), or both; keywords win. Logits
    from `n_vocab` on are padding. `capacity` is the history to reserve at first, and `seed_stream`
    tells apart siblings that share a seed. `handled` names the request's fields that the caller
    applies itself, such as "response_format". `can_rewind` says that the caller catches Rewind and
    rewinds its model; otherwise `banned_strings` bans the tokens that would complete a phrase.
    """

    def __init__(
        self,
        n_vocab: int,
        request: Request | None = None,
        *,
        vocabulary: Vocabulary | Tokenizer | None = None,
        prompt: Tokens = (),
        capacity: int | None = None,
        seed_stream: int = 0,
        backend: Backend = "auto",
        handled: Iterable[str] = (),
        can_rewind: bool = False,
        **settings: "Unpack[Keywords]",
    ) -> None:
        if vocabulary is not None and not isinstance(vocabulary, Vocabulary):
            vocabulary = Vocabulary.from_tokenizer(vocabulary)
        n_vocab = within("n_vocab", n_vocab, 1, _core.MAX_VOCABULARY)
        names = [handled] if isinstance(handled, str) else list(handled)
        parsed = _core.Request(as_json(request), n_vocab, vocabulary, as_json(settings), names)
        reserved = None if capacity is None else within("capacity", capacity)
        stream = within("seed_stream", seed_stream)
        self._start(_core.Sequence(parsed, reserved, stream, bool(can_rewind)), backend)
        self.accept_prompt(prompt)

    def _start(self, sequence: _core.Sequence, backend: Backend) -> None:
        self._request = sequence.request
        self._slots = Slots(self._request.n_vocab, 1, 1, backend)
        self._slots.batch.join(0, sequence, 0)

    @classmethod
    def _of(cls, sequence: _core.Sequence, backend: Backend) -> "Sampler":
        sampler = cls.__new__(cls)
        sampler._start(sequence, backend)
        return sampler

    @contextlib.contextmanager
    def _sequence(self) -> Iterator[_core.Sequence]:
        with self._slots.lock:
            self._slots.move()
            yield self._slots.batch.sequence(0)

    def sample(self, logits: Array, mask: Array | None = None) -> int:
        """Draws the next token and accepts it. Raises RowError where the row has none.

        `mask` is true where a token is allowed: a bool for each token, or a bit for each in 32-bit
        words. The tokens past its end are banned.
        """
        slots = self._slots
        token = None
        if slots.may_use_host and getattr(logits, "is_cpu", True):
            try:
                with slots.lock:
                    if not slots.on_host:
                        slots.move()
                    token = slots.batch.sample_one(
                        export(logits), mask if mask is None else export(mask)
                    )
            except (TypeError, _core.Error):
                pass  # The general route converts the arrays, or says what is wrong with them.
        if token is None:
            token = next(iter(slots.step(logits, mask, None, accept=True).tolist()), -1)
        if token >= 0:
            return token
        if token < -1:
            raise Rewind(-1 - token)
        # Nothing was accepted, so a second draw fails in the same way and says why.
        return self.draw(logits, mask, accept=True).token

    def draw(
        self,
        logits: Array,
        mask: Array | None = None,
        *,
        accept: bool = False,
        attempt: int = 0,
        logprobs: LogProbs | None = None,
        top: int | None = None,
        kept: bool | int = False,
        processed: bool = False,
    ) -> Draw:
        """Draws the next token, with details. No detail changes the token.

        `attempt` draws afresh at one position. `logprobs` describes the row as given ("raw") or the
        distribution that was drawn from ("final"), and `top` lists its likeliest tokens; both
        default to what the request asks for. `kept` lists the survivors: all, or at most so many.
        `processed` is the row after every stage, with removed tokens at minus infinity.
        """
        details = Details(self._kind(logprobs, top), top, kept, processed, attempt)
        draws: Draws = self._slots.step(logits, mask, None, accept=accept, details=details)
        return draws._only()

    def _kind(self, logprobs: LogProbs | None, top: int | None) -> LogProbs | None:
        return logprobs or ("final" if top and self._request.post_sampling_probs else None)

    def verify(
        self,
        draft: Tokens,
        logits: Array,
        masks: Array | None = None,
        *,
        parents: Tokens | None = None,
        sets: Iterable[Array] | None = None,
        verification: Verification | None = None,
        logprobs: LogProbs | None = None,
        top: int | None = None,
    ) -> Verdict:
        """Accepts the draft tokens that pass, and then one token of the target's own.

        Row 0 of the logits follows the history, and row i + 1 follows draft token i. `parents`
        makes the draft a tree. `sets`, one from each `propose`, chooses block verification.
        """
        verdicts = _speculation.verify(
            self._slots,
            [draft],
            logits,
            masks,
            slots=None,
            parents=None if parents is None else [parents],
            sets=sets,
            verification=verification,
            details=Details(self._kind(logprobs, top), top),
        )
        if (status := int(verdicts.statuses[0])) not in (Status.ok, Status.rewind):
            self.roll_back(int(verdicts.n_accepted[0]))
            raise RowError(status)
        return verdicts._only()

    def propose(
        self, logits: Array, n_drafted: int, mask: Array | None = None, *, set_size: int = 256
    ) -> Proposal:
        """A drafter's `sample` for block verification, after `n_drafted` tokens of this round."""
        draws, sets = _speculation.propose(
            self._slots, logits, mask, slots=None, n_drafted=n_drafted, set_size=set_size
        )
        return Proposal(draws._only().token, sets[0])

    def accept_prompt(self, tokens: Tokens) -> None:
        """Extends the prompt. After output it starts a new turn: all the history is its prompt."""
        with self._sequence() as sequence:
            sequence.accept_prompt(host_ints("prompt", tokens))

    def accept(self, tokens: Tokens) -> None:
        """Extends the output. Mirostat and adaptive-p learn only from the token just drawn."""
        with self._sequence() as sequence:
            sequence.accept(host_ints("tokens", tokens))

    def roll_back(self, count: int) -> None:
        """Forgets the newest tokens, and all that was learnt from them."""
        with self._sequence() as sequence:
            sequence.roll_back(within("roll_back", count))

    def follow(self, history: Tokens) -> None:
        """Rolls back and accepts as little as makes the history equal to this one."""
        with self._sequence() as sequence:
            sequence.follow(host_ints("history", history))

    def set_seed(self, seed: int, seed_stream: int = 0) -> None:
        """Takes what the `seed` setting takes. With -1, it picks one when it next draws."""
        seed = RANDOM_SEED if seed == -1 else within("seed", seed, -(2**63), 2**64 - 1) % 2**64
        with self._sequence() as sequence:
            sequence.set_seed(seed, within("seed_stream", seed_stream))

    def clone(self) -> "Sampler":
        """A copy that draws the same tokens until its seed or history differs.

        Copies of a sampler that has yet to pick its seed each pick their own.
        """
        with self._sequence() as sequence:
            return self._of(sequence, self._slots.backend)

    def __copy__(self) -> "Sampler":
        return self.clone()

    def __deepcopy__(self, memo: object) -> "Sampler":
        return self.clone()

    def save(self) -> bytes:
        """The whole sampler, as bytes that `restore` reads in this and every later release."""
        with self._sequence() as sequence:
            return sequence.save()

    @classmethod
    def restore(cls, saved: bytes, *, backend: Backend = "auto") -> "Sampler":
        """A clone of the sampler that was saved. Damaged bytes raise Error."""
        return cls._of(_core.Sequence.restore(bytes(memoryview(saved))), backend)

    def __getstate__(self) -> tuple[bytes, Backend]:
        return self.save(), self._slots.backend

    def __setstate__(self, state: tuple[bytes, Backend]) -> None:
        self._start(_core.Sequence.restore(state[0]), state[1])

    def __repr__(self) -> str:
        settings = _core.changed_settings(self._request).items()
        shown = "".join(f", {name}={_shown(value)}" for name, value in settings)
        # Reading the sequence where it lies leaves it on its GPU.
        with self._slots.using() as stream:
            n_tokens = self._slots.batch.read(0, stream).n_tokens
        return f"<{type(self).__name__}({self.n_vocab}{shown}), history of {n_tokens}>"

    @property
    def n_vocab(self) -> int:
        return self._request.n_vocab

    @property
    def stages(self) -> list[str]:
        """The stages that are on, in the order that they run."""
        return self._request.stages

    @property
    def inactive(self) -> dict[str, str]:
        """The settings that were given and yet do nothing, each with the reason."""
        return self._request.inactive

    @property
    def passed_over(self) -> list[str]:
        """The request's fields that are left to the caller, such as "max_tokens"."""
        return self._request.passed_over

    @property
    def seed(self) -> int:
        """The seed in use. If none was given, it is picked here or at the first draw."""
        with self._sequence() as sequence:
            return sequence.seed

    @property
    def history(self) -> list[int]:
        """The prompt, then the output."""
        with self._sequence() as sequence:
            return sequence.history

    @property
    def prompt_size(self) -> int:
        with self._sequence() as sequence:
            return sequence.prompt_size

    @property
    def n_held(self) -> int:
        """How many of the newest tokens a rewind may still take back."""
        with self._sequence() as sequence:
            return sequence.n_held

    @property
    def loop_period(self) -> int:
        """That of the loop which the output ends in, before any stop token. 0 for none."""
        with self._sequence() as sequence:
            return sequence.loop_period

    @property
    def is_thinking(self) -> bool:
        """Whether the next token is part of the thinking, where a setting follows the thinking."""
        with self._sequence() as sequence:
            return sequence.is_thinking


def _shown(value: object) -> str:
    if value is ...:
        return "..."
    # Most settings are f32, whose further digits were not typed by anyone.
    return f"{value:.7g}" if isinstance(value, float) else reprlib.repr(value)


Sampler.__doc__ = (
    f"{Sampler.__doc__}\n    Settings, with defaults and ranges:\n{_schema.help_text()}"
)
