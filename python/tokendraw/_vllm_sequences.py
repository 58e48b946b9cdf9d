"""The sequences of vLLM's running requests, one for each of its slots, and their memory.

Histories advance on the logits' device, and nothing is read back. A slot of -1 draws nothing.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from tokendraw import _core
from tokendraw._batch import Batch
from tokendraw._plan import Workload
from tokendraw._sampler import RANDOM_SEED, Sampler
from tokendraw._vllm_calls import Drafts, Results
from tokendraw._vllm_request import Settings, edits_alone
from tokendraw._vocabulary import Vocabulary

MEMORY_VARIABLE = "TOKENDRAW_VLLM_MIB"
# A request joins with room for at most this much output. A longer one grows, and the host waits.
_FIRST_ROOM = 8192
# A device is asked whether a history is full once it is this near to it.
_SPARE_ROOM = 2048
_HEAVIEST = {"dry_multiplier": 1, "repeat_penalty": 2, "no_repeat_ngram_size": 3, "mirostat": 2}
_SHARE_OF_DEVICE = 1 / 64
# Requests join within the budget. The reserve is larger, for the growth of those that run.
_RESERVE_OVER_BUDGET = 1.25


class History(NamedTuple):
    tokens: Sequence[int] = ()  # a request that resumes has output already
    prompt_size: int = 0
    longest: int = 0


class Sequences:
    def __init__(
        self,
        n_vocab: int,
        n_slots: int,
        longest: int,
        device: torch.device,
        vocabulary: Vocabulary | None,
    ) -> None:
        # A slot's twin lies n_slots further on; see `join`.
        self.batch = Batch.empty(n_vocab, 2 * n_slots)
        self.has_twin = np.zeros(n_slots, bool)
        self._n_vocab, self._n_slots = n_vocab, n_slots
        self._device, self._vocabulary = device, vocabulary
        self._bytes = np.zeros(n_slots, np.int64)
        self._reserve: torch.Tensor | None = None
        self._is_released = False

        self.budget: int | None = None
        if mebibytes := os.environ.get(MEMORY_VARIABLE):
            if not mebibytes.isdecimal():
                raise _core.Error(f"{MEMORY_VARIABLE}: {mebibytes!r} is not a whole number")
            self.budget = int(mebibytes) << 20
        elif device.type == "cuda":
            heaviest = Sampler(n_vocab, _HEAVIEST, dialect="vllm")
            worst = n_slots * _device_bytes(heaviest, longest + _SPARE_ROOM)
            share = torch.cuda.get_device_properties(device).total_memory * _SHARE_OF_DEVICE
            self.budget = min(worst, int(share))

    def reserve(self, more_bytes: int = 0) -> int:
        """Holds the sequences' memory, so that vLLM finds it taken when it sizes the KV cache."""
        if not self.budget or self._is_released:
            return 0
        size = int(self.budget * _RESERVE_OVER_BUDGET) + more_bytes
        self._reserve = torch.empty(size, dtype=torch.uint8, device=self._device)
        return size

    def release(self) -> None:
        """The library allocates from CUDA, and not from PyTorch's cache."""
        self._reserve, self._is_released = None, True
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    @property
    def bytes_in_use(self) -> int:
        return int(self._bytes.sum())

    def join(
        self, slot: int, request: Settings, history: History, seed: int, reports_rows: bool = False
    ) -> int:
        """Returns the most tokens that a draw can keep. If it raises, the slot is empty.

        vLLM reports a greedy request's row as it is after the edits, where ours has one token left.
        With `reports_rows`, such a request gets a twin that only edits, for `draw` to report.
        """
        self.leave(slot)
        capacity = min(history.longest, len(history.tokens) + _FIRST_ROOM) + _SPARE_ROOM
        samplers = [self._sampler(request, history, capacity)]
        if reports_rows and _is_greedy(samplers[0]):
            samplers.append(self._sampler(edits_alone(request), history, capacity))
        size = sum(_device_bytes(sampler, capacity) for sampler in samplers)
        if self.budget is not None and self.bytes_in_use + size > self.budget:
            raise _core.Error(
                f"memory: the request needs {size} bytes, and running requests hold "
                f"{self.bytes_in_use} of {self.budget}; raise {MEMORY_VARIABLE}"
            )
        seed %= 2**64
        # Given RANDOM_SEED, each rank would choose its own.
        samplers[0].set_seed(*((0, 1) if seed == RANDOM_SEED else (seed, 0)))
        if len(samplers) > 1:
            self.batch[slot + self._n_slots] = samplers[1]
            self.has_twin[slot] = True
        self.batch[slot] = samplers[0]
        self._bytes[slot] = size
        phases = filter(None, (samplers[0]._request, samplers[0]._request.post_thinking))
        return max(
            int(_core.changed_settings(each)["top_k"]) if "top_k" in each.stages else self._n_vocab
            for each in phases
        )

    def _sampler(self, request: Settings, history: History, capacity: int) -> Sampler:
        tokens = np.asarray(history.tokens, np.int32)
        prompt = tokens[: history.prompt_size]
        sampler = Sampler(
            self._n_vocab,
            request,
            vocabulary=self._vocabulary,
            # The placeholders of images can lie past the logits.
            prompt=prompt[(prompt >= 0) & (prompt < self._n_vocab)],
            capacity=capacity,
        )
        sampler.accept(tokens[history.prompt_size :])
        return sampler

    def leave(self, slot: int) -> None:
        del self.batch[slot]
        if self.has_twin[slot]:
            del self.batch[slot + self._n_slots]
        self._bytes[slot], self.has_twin[slot] = 0, False

    def draw(self, rows: torch.Tensor, slots: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Draws and accepts tokens. Also returns the f32 rows that vLLM calls processed."""
        draws = self.batch.draw(rows, slots=slots, accept=True, processed=True)
        processed = draws.processed
        if self.has_twin.any():
            twins = (slots + self._n_slots).where(slots >= 0, -1)
            edited = self.batch.draw(rows, slots=twins, processed=True)
            self.batch.accept(draws.tokens, slots=twins)
            torch.where((edited.tokens >= 0)[:, None], edited.processed, processed, out=processed)
        return draws.tokens, processed

    def verify_by_position(
        self, rows: torch.Tensor, slots: torch.Tensor, drafts: Drafts
    ) -> Results:
        """Verifies drafts from `ragged_drafts`, and turns the f32 `rows` into processed ones."""
        assert drafts.first_rows is not None
        drawn, n_accepted = [], torch.zeros_like(drafts.lengths)
        for position in range(drafts.tokens.shape[1] + 1):
            index = drafts.first_rows + n_accepted
            given = rows[index]
            tokens, processed = self.draw(given, slots)
            rows[index] = processed.where((slots >= 0)[:, None], given)
            drawn.append(tokens)
            if position < drafts.tokens.shape[1]:
                goes_on = (tokens >= 0) & (tokens == drafts.tokens[:, position])
                slots = slots.where(goes_on, -1)
                n_accepted += goes_on
        return Results(torch.stack(drawn, 1), None, n_accepted)


def ragged_drafts(inputs: torch.Tensor, starts: torch.Tensor, most_drafts: int) -> Drafts:
    """From the token that the model read for each row, and where each request's rows start.

    A request's drafts are the inputs of all its rows but the first. `starts` ends with the total.
    """
    starts = starts.int()
    rows = starts[:-1, None] + torch.arange(1, most_drafts + 1, device=starts.device)
    tokens = inputs[rows.clamp(max=len(inputs) - 1)].where(rows < starts[1:, None], -1)
    return Drafts(tokens.int(), starts.diff() - 1, starts[:-1])


def _device_bytes(sampler: Sampler, capacity: int) -> int:
    return Workload(context=capacity, backend="cuda").plan(sampler).parts["sequences"][1]


def _is_greedy(sampler: Sampler) -> bool:
    settings = _core.changed_settings(sampler._request)
    return bool(settings.get("temperature", 1) <= 0 and not settings.get("dynatemp_range"))
