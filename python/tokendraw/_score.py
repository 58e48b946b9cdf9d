"""The probability of tokens that were already drawn, under the distribution that drew them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokendraw import _core
from tokendraw._arrays import Array, Tokens, host_ints, is_tensor, within
from tokendraw._details import PerRow
from tokendraw._kept import KeptSets, on_host
from tokendraw._place import Backend
from tokendraw._replay import Replay
from tokendraw._sampler import Sampler
from tokendraw._score_chain import chains_of, without_cuts
from tokendraw._settings import Request, merged
from tokendraw._tokenizer import Tokenizer
from tokendraw._vocabulary import Vocabulary

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tokendraw._keywords import Keywords


class Scores(NamedTuple):
    """Each has the shape (batch, time), and is of the logits' framework and on their device."""

    logprobs: Array  # -inf for a token that did not survive
    entropy: Array  # in nats
    ranks: Array  # how many survivors are at least as likely; one more than all for a removed token


def score(
    logits: Array,
    tokens: Tokens,
    kept: KeptSets | Array | None = None,
    prompt: Tokens | None = None,
    *,
    request: Request | None = None,
    vocabulary: Vocabulary | Tokenizer | None = None,
    n_vocab: int | None = None,
    seed_stream: PerRow[int] = 0,
    backend: Backend = "auto",
    **settings: "Unpack[Keywords]",
) -> Scores:
    """Scores `tokens[b, t]` under what the settings make of `logits[b, t]`, with gradients.

    Each position's history is its sequence's prompt and earlier tokens. A negative token is
    padding: it is in no history, and gets zeros. `kept` holds the roll-out's kept sets, which take
    the place of the settings' cuts. The other arguments are as for `Sampler`.
    """
    if not is_tensor(logits):
        logits = np.asarray(logits)
    if logits.ndim != 3:
        raise _core.Error(
            f"logits: the shape {tuple(logits.shape)} is not (batch, time, vocabulary)"
        )
    n_sequences, length, width = logits.shape
    n_vocab = within("n_vocab", width if n_vocab is None else n_vocab, 1, width)
    ids = _checked_tokens(tokens, (n_sequences, length), n_vocab)
    sets = None if kept is None else _checked_sets(kept, ids.shape, n_vocab)

    def make(overrides: dict[str, Any]) -> Sampler:
        given = merged(settings, overrides)
        return Sampler(n_vocab, request, vocabulary=vocabulary, capacity=0, **given)

    if sets is None:
        sampler = make({})
        chains = chains_of(sampler)
    else:
        sampler, chains = without_cuts(make)
    streams = on_host(seed_stream).tolist()
    streams = streams if isinstance(streams, list) else [streams] * n_sequences
    if len(streams) != n_sequences:
        raise _core.Error(f"seed_stream: {len(streams)} are given for {n_sequences} sequences")
    starts = [
        _start(sampler, *each) for each in zip(_prompts(prompt, n_sequences), streams, strict=True)
    ]
    replay = Replay(n_vocab, chains, starts, ids, sets, backend)
    if not is_tensor(logits):
        return Scores(*replay.scores(logits))
    from tokendraw._score_gradient import Score

    return Scores(*Score.apply(logits, replay))


def _start(sampler: Sampler, prompt: NDArray[np.int32], seed_stream: int) -> Sampler:
    start = sampler.clone()
    # Both passes must toss XTC's coins alike, so a seed is picked now if there is none.
    start.set_seed(sampler.seed, seed_stream)
    start.accept_prompt(prompt)
    return start


def _checked_tokens(tokens: Tokens, shape: tuple[int, int], n_vocab: int) -> NDArray[np.int32]:
    given = on_host(tokens)
    if given.shape != shape:
        raise _core.Error(f"tokens: the shape is {given.shape}, and these logits need {shape}")
    if (largest := given.max(initial=0)) >= n_vocab:
        raise _core.Error(f"tokens: {largest} is outside the vocabulary of {n_vocab} tokens")
    # The backward pass reads them, perhaps after the caller has reused its array.
    return host_ints("tokens", given.reshape(-1)).reshape(shape).copy()


def _checked_sets(kept: KeptSets | Array, shape: tuple[int, ...], n_vocab: int) -> KeptSets:
    if isinstance(kept, list | tuple):
        kept = KeptSets.from_lists(kept)
    elif not isinstance(kept, KeptSets):
        kept = KeptSets.from_array(kept)
    if kept.shape != shape:
        raise _core.Error(f"kept: the shape is {kept.shape}, and these logits need {shape}")
    if kept.ids.size and not 0 <= kept.ids.min() <= kept.ids.max() < n_vocab:
        raise _core.Error(f"kept: a token is outside the vocabulary of {n_vocab} tokens")
    return kept


def _prompts(prompt: Tokens | None, n_sequences: int) -> Iterable[NDArray[np.int32]]:
    """One prompt serves every sequence. Negative tokens are padding."""
    given: Any = () if prompt is None else on_host(prompt) if is_tensor(prompt) else prompt
    is_one = len(given) == 0 or np.ndim(given[0]) == 0
    rows = [host_ints("prompt", row) for row in ([given] * n_sequences if is_one else given)]
    if len(rows) != n_sequences:
        raise _core.Error(f"prompt: {len(rows)} are given for {n_sequences} sequences")
    return (row[row >= 0] for row in rows)
