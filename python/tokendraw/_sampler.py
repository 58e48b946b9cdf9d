import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tokendraw import _core, _speculation
from tokendraw._arrays import Array, Tokens, export, host_ints, within
from tokendraw._place import Backend
from tokendraw._results import Draw, Draws, RowError
from tokendraw._settings import Request, as_json
from tokendraw._slots import Details, LogProbs, Slots
from tokendraw._speculation import Proposal, Verdict, Verification
from tokendraw._vocabulary import Tokenizer, Vocabulary

# The library takes this seed to mean "choose at random".
RANDOM_SEED = 0xFFFFFFFF


class Sampler:
    """One text being generated: its settings, its history, and what the stages have learnt.

    Settings come as keywords, as a `request` (a mapping or JSON), or both; keywords win. Logits
    from `n_vocab` on are padding. `capacity` is the history to reserve at first, and `seed_stream`
    tells apart siblings that share a seed.
    """

    def __init__(
        self,
        n_vocab: int,
        request: Request | None = None,
        *,
        vocabulary: Vocabulary | Tokenizer | None = None,
        prompt: Tokens = (),
        capacity: int = 4096,
        seed_stream: int = 0,
        backend: Backend = "auto",
        **settings: Any,
    ) -> None:
        if vocabulary is not None and not isinstance(vocabulary, Vocabulary):
            vocabulary = Vocabulary.from_tokenizer(vocabulary)
        n_vocab = within("n_vocab", n_vocab, 1, _core.MAX_VOCABULARY)
        parsed = _core.Request(as_json(request, settings), n_vocab, vocabulary)
        stream = within("seed_stream", seed_stream)
        self._start(_core.Sequence(parsed, within("capacity", capacity), stream), backend)
        self.accept_prompt(prompt)

    def _start(self, sequence: _core.Sequence, backend: Backend) -> None:
        self._request = sequence.request
        self._slots = Slots(self._request.n_vocab, 1, 1, backend)
        self._slots.host.join(0, sequence)
        self._slots.occupied.add(0)

    @classmethod
    def _of(cls, sequence: _core.Sequence, backend: Backend) -> "Sampler":
        sampler = cls.__new__(cls)
        sampler._start(sequence, backend)
        return sampler

    @contextlib.contextmanager
    def _sequence(self) -> Iterator[_core.Sequence]:
        with self._slots.lock:
            self._slots.move_to_host()
            yield self._slots.host.borrow(0)

    def sample(self, logits: Array, mask: Array | None = None) -> int:
        """Draws the next token and accepts it. Raises RowError where the row has none.

        `mask` holds a bit for each token in 32-bit words, set where the token is allowed.
        """
        slots = self._slots
        if slots.may_use_host and getattr(logits, "is_cpu", True):
            try:
                with slots.lock:
                    if slots.store is not slots.host:
                        slots.move_to_host()
                    token = slots.host.sample(
                        0, export(logits), mask if mask is None else export(mask)
                    )
            except (TypeError, _core.Error):
                pass  # The general route converts the arrays, or says what is wrong with them.
            else:
                if token < 0:
                    raise RowError(-token)
                return token
        tokens = slots.step(logits, mask, None, accept=True).tolist()
        if tokens and tokens[0] >= 0:
            return int(tokens[0])
        # Nothing was accepted, so a second draw fails in the same way and says why.
        return self._draw(logits, mask, True, 0, Details()).token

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
        details = self._details(logprobs, top)._replace(kept=kept, processed=processed)
        return self._draw(logits, mask, accept, attempt, details)

    def _details(self, logprobs: LogProbs | None, top: int | None) -> Details:
        asked = self._request.n_probs
        if top is None:
            top = self.n_vocab if asked == -1 else asked or 0
        if logprobs is None and (top or asked is not None):
            logprobs = "final" if self._request.post_sampling_probs else "raw"
        return Details(logprobs, top)

    def _draw(
        self, logits: Array, mask: Array | None, accept: bool, attempt: int, details: Details
    ) -> Draw:
        draws: Draws = self._slots.step(
            logits, mask, None, accept=accept, attempt=attempt, details=details
        )
        return draws._only()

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
            details=self._details(logprobs, top),
        )
        if status := int(verdicts.statuses[0]):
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
        """Extends the prompt. There must be no output yet."""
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
        """-1 chooses one at random."""
        seed = RANDOM_SEED if seed == -1 else within("seed", seed, 0, 2**64 - 1)
        with self._sequence() as sequence:
            sequence.set_seed(seed, within("seed_stream", seed_stream))

    def clone(self) -> "Sampler":
        """An independent copy that draws the same tokens until its seed or history differs."""
        with self._sequence() as sequence:
            return self._of(sequence, self._slots.backend)

    def __copy__(self) -> "Sampler":
        return self.clone()

    def __deepcopy__(self, memo: object) -> "Sampler":
        return self.clone()

    @property
    def n_vocab(self) -> int:
        return self._request.n_vocab

    @property
    def stages(self) -> list[str]:
        """The stages that are on, in the order that they run."""
        return self._request.stages

    @property
    def seed(self) -> int:
        """The seed in use, which was chosen at random if none was given."""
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
