"""The watermark's cost, its power on a model's prose, and its false alarms on people's text."""

import functools
import sysconfig
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

import tokendraw
from timing import N_VOCAB, at_most, heading, main, race, real_history, real_rows, row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SUBJECTS = "a lighthouse keeper,the history of tea,a journey by train,why the sky is blue"
FORMS = "a long story,an essay,a letter to a friend,a magazine article"
LENGTHS = (25, 50, 100, 200)
N_TEXTS = 48
CHAINS: dict[str, dict[str, Any]] = {
    "top-k 50, top-p 0.9": {"top_k": 50, "top_p": 0.9},
    "temperature 0.8": {"temperature": 0.8},
    "top-p 0.95": {"top_p": 0.95},
}


def cost() -> None:
    heading("A step from Python, in µs", "Chain", "History", "Plain", "Marked", "Ratio")
    rows = real_rows(16).numpy()

    def steps(sampler: tokendraw.Sampler) -> Callable[[], None]:
        def call() -> None:
            for each in rows:
                sampler.sample(each)

        return call

    for name, settings in CHAINS.items():
        for length in (4096, 131_072):
            make = functools.partial(
                tokendraw.Sampler, N_VOCAB, settings, prompt=real_history(length), seed=1
            )
            samplers = (
                make(capacity=2 * length + 50_000),
                make(capacity=2 * length + 50_000, watermark_key=1),
            )
            plain, marked = (time / len(rows) for time in race(*map(steps, samplers), rounds=41))
            row(name, f"{length:,}", plain, marked, at_most(marked / plain, 1.2))


def _write(model: Any, tokenizer: Any, settings: dict[str, Any]) -> list[list[int]]:
    """Text i has the key i. End tokens are banned, so that all reach the longest length."""
    asks = [
        f"Write {form} about {subject}."
        for form in FORMS.split(",")
        for subject in SUBJECTS.split(",")
    ]
    chats = [[{"role": "user", "content": asks[i % len(asks)]}] for i in range(N_TEXTS)]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    ids, mask, cache = inputs["input_ids"], inputs["attention_mask"], None
    bans = [[token] for token in tokenizer.all_special_ids]
    batch = tokendraw.Batch(
        tokendraw.Sampler(
            len(tokenizer),
            settings,
            prompt=prompt[seen == 1],
            seed=i,
            watermark_key=i,
            bad_words_ids=bans,
        )
        for i, (prompt, seen) in enumerate(zip(ids, mask, strict=True))
    )
    for _ in range(LENGTHS[-1]):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(ids, mask, positions, cache, logits_to_keep=1)
        ids, cache = batch.sample(output.logits[:, -1]).long()[:, None], output.past_key_values
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    return [batch[i].history[-LENGTHS[-1] :] for i in range(N_TEXTS)]


def power() -> None:
    """Each text is decoded and tokenized again, as a reader's copy would be."""
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    heading(
        f"Power on {N_TEXTS} texts of SmolLM2",
        "Settings",
        "Tokens",
        "p < 0.01",
        "p < 1e-6",
        "Median log10 p",
    )
    for settings in ({"temperature": 1.0}, {"temperature": 0.7, "top_p": 0.9}):
        with torch.inference_mode():
            texts = _write(model, tokenizer, settings)
        for length in LENGTHS:
            logs = [
                tokendraw.detect(
                    tokenizer.decode(text[:length]), watermark_key=key, vocabulary=tokenizer
                ).log10_p_value
                for key, text in enumerate(texts)
            ]
            shares = (f"{np.mean(np.array(logs) < limit):.0%}" for limit in (-2, -6))
            row(
                ", ".join(f"{name} {value}" for name, value in settings.items()),
                str(length),
                *shares,
                f"{median(logs):.1f}",
            )


def false_alarms() -> None:
    """Passages of 512 tokens. One key is a detector's real situation; many show the average."""
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    library = Path(sysconfig.get_path("stdlib"))

    def source(pattern: str) -> str:
        return "".join(path.read_text() for path in sorted(library.glob(pattern)))[:1_500_000]

    heading(
        "False alarms",
        "Text",
        "Passages",
        "Repeated contexts",
        "p < 0.01",
        "p < 0.001",
        "p < 0.01, worst key",
    )
    texts = {
        "Python's language reference": "".join(topics.values()),
        "Python's library code": source("[a-z]*.py"),
        "Python's codec tables": source("encodings/cp*.py"),
    }
    for name, text in texts.items():
        ids = np.array(tokenizer.encode(text, verbose=False), np.int32)
        passages = ids[: len(ids) // 512 * 512].reshape(-1, 512)
        found = [
            [tokendraw.detect(each, watermark_key=key) for each in passages] for key in range(100)
        ]
        p_values = np.array([[each.p_value for each in of_key] for of_key in found])
        repeated = 1 - np.mean([each.n_scored for each in found[0]]) / 508
        shares = (
            np.mean(p_values < 0.01),
            np.mean(p_values < 0.001),
            (p_values < 0.01).mean(1).max(),
        )
        row(name, str(len(passages)), f"{repeated:.0%}", *(f"{share:.2%}" for share in shares))


if __name__ == "__main__":
    logging.disable_progress_bar()
    main("Watermark", cost, power, false_alarms)
