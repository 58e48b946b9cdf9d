"""One sampling step by tokendraw and by transformers, on the same rows and history."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import tokendraw
from timing import N_VOCAB, race, real_history, real_rows

# In the order that transformers runs them.
PROCESSORS: dict[str, Callable[[Any], Any]] = {
    "logit_bias": lambda biases: transformers.SequenceBiasLogitsProcessor(
        {(token,): bias for token, bias in biases.items()}
    ),
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "no_repeat_ngram_size": transformers.NoRepeatNGramLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
}
# Beyond this many logits in all, fewer batches take turns.
MOST_LOGITS = 16 * N_VOCAB


@dataclasses.dataclass
class Step:
    settings: dict[str, Any]
    n_rows: int = 1
    n_vocab: int = N_VOCAB
    history: int = 4096
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.prompt = real_history(self.history, self.n_vocab)
        self.input_ids = self.prompt.repeat(self.n_rows, 1).to(self.device)
        n_rows = max(self.n_rows, min(16, MOST_LOGITS // self.n_vocab))
        self.batches = real_rows(n_rows, self.n_vocab).to(self.device).split(self.n_rows)

    def sampler(self, seed: int = 0) -> tokendraw.Sampler:
        return tokendraw.Sampler(
            self.n_vocab, self.settings, dialect="transformers", prompt=self.prompt, seed=seed
        )

    def processors(self) -> Any:
        return transformers.LogitsProcessorList(
            make(self.settings[name]) for name, make in PROCESSORS.items() if name in self.settings
        )

    def theirs(self, processors: Any, logits: torch.Tensor) -> torch.Tensor:
        scores = processors(self.input_ids, logits)
        if not self.settings.get("do_sample", True):
            return scores.argmax(1)
        return torch.multinomial(scores.softmax(1), 1)

    def time(self) -> list[float]:
        """Ours, then theirs. Every timed call draws at a fresh position."""
        batch = tokendraw.Batch(map(self.sampler, range(self.n_rows)))
        processors = self.processors()
        self._check(batch, processors)
        sample = batch[0].sample if self.n_rows == 1 else batch.sample
        return self.race(sample, lambda logits: self.theirs(processors, logits))

    def race(self, *steps: Callable[[torch.Tensor], object]) -> list[float]:
        on_gpu = self.device == "cuda"

        def over_batches(step: Callable[[torch.Tensor], object]) -> Callable[[], None]:
            def run() -> None:
                for logits in self.batches:
                    step(logits)
                if on_gpu:
                    torch.cuda.synchronize()

            return run

        clock = time.perf_counter if on_gpu else time.process_time
        times = race(*map(over_batches, steps), rounds=3, clock=clock)
        return [each / len(self.batches) for each in times]

    def _check(self, batch: tokendraw.Batch, processors: Any) -> None:
        draws = batch.draw(self.batches[0], processed=True)
        if self.settings.get("do_sample", True):
            theirs = processors(self.input_ids, self.batches[0]).softmax(1)
            agree = (theirs - torch.softmax(draws.processed, 1)).abs().sum(1).max() / 2 < 1e-3
        else:
            agree = (draws.tokens == self.theirs(processors, self.batches[0])).all()
        if not agree:
            raise SystemExit(f"{list(self.settings)}: the two sides' answers differ")
