"""How soon `repetition_detection` finds a model's loops, and how often it stops people's text."""

import functools
import html.entities
import json
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

import tokendraw
from timing import heading, main, row

MODELS = {"distilgpt2": "distilbert/distilgpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
# min_pattern_size and min_count, with patterns of up to 100 tokens.
RULES = ((1, 3), (3, 3), (8, 3), (8, 5))
N_TEXTS, LENGTH, PIECE = 24, 320, 1000


def _first_report(tokens: list[int], shortest: int, count: int) -> int | None:
    """How many tokens the text has when a loop is first reported."""
    rule = {"max_pattern_size": 100, "min_pattern_size": shortest, "min_count": count}
    sampler = tokendraw.Sampler(max(tokens) + 1, repetition_detection=rule)
    for length, token in enumerate(tokens, 1):
        sampler.accept([token])
        if sampler.loop_period:
            return length
    return None


def _loop_start(tokens: list[int]) -> int | None:
    """Where the loop begins that fills at least the last 100 tokens, twice over or more."""
    for period in range(1, 101):
        start = len(tokens) - period
        while start > 0 and tokens[start - 1] == tokens[start - 1 + period]:
            start -= 1
        if len(tokens) - start >= max(100, 2 * period):
            return start
    return None


@functools.cache
def _tokenizer(name: str) -> Any:
    logging.set_verbosity_error()
    return AutoTokenizer.from_pretrained(MODELS[name])


def _greedy_texts(name: str) -> list[list[int]]:
    """They go on from the first words of Python's help topics, with the end token banned."""
    openings = (_tokenizer(name).encode(" ".join(text.split()[20:60])) for text in topics.values())
    prompts = torch.tensor([ids[:16] for ids in openings if len(ids) >= 16][:N_TEXTS])
    model: Any = AutoModelForCausalLM.from_pretrained(MODELS[name], dtype=torch.float32)
    lengths = {"max_new_tokens": LENGTH, "min_new_tokens": LENGTH}
    texts = model.generate(
        prompts, attention_mask=torch.ones_like(prompts), do_sample=False, **lengths
    )
    return list(texts[:, 16:].tolist())


def _name(rule: tuple[int, int]) -> str:
    return "{} or more, {} times".format(*rule)


def delay() -> None:
    title = f"Loops in {N_TEXTS} greedy texts of {LENGTH} tokens: found, and the median delay"
    heading(title, "Model", "Texts that end in a loop", *map(_name, RULES))
    for name in MODELS:
        loops = [
            (text, at) for text in _greedy_texts(name) if (at := _loop_start(text)) is not None
        ]
        cells = []
        for rule in RULES:
            reports = (_first_report(text[at:], *rule) for text, at in loops)
            found = [length for length in reports if length is not None]
            cells.append(f"{len(found)}, after {median(found):.0f}")
        row(name, str(len(loops)), *cells)


def _written_by_people() -> dict[str, str]:
    library = Path(sysconfig.get_path("stdlib"))
    entities = html.entities.html5.items()
    code_pages = sorted((library / "encodings").glob("cp*.py"))
    tables = [path.read_text().partition("decoding_table = (")[2] for path in code_pages]
    tables += ["\n".join(f"| {name} | {json.dumps(text)} |" for name, text in entities)]
    return {
        "Prose: Python's help topics": "\n".join(topics.values()),
        "Code: its standard library": "\n".join(
            p.read_text() for p in sorted(library.glob("[a-f]*.py"))
        ),
        "Tables: its code pages and entities": "\n".join(tables),
    }


def false_alarms() -> None:
    heading(
        f"Pieces of {PIECE:,} tokens in which a loop is reported",
        "Text",
        "Pieces",
        *map(_name, RULES),
    )
    for name, text in _written_by_people().items():
        tokens = _tokenizer("SmolLM2").encode(text)
        pieces = [tokens[at : at + PIECE] for at in range(0, len(tokens) - PIECE, PIECE)]
        pieces = pieces[:: max(len(pieces) // 150, 1)]
        counts = (sum(_first_report(p, *rule) is not None for p in pieces) for rule in RULES)
        row(name, str(len(pieces)), *(f"{count / len(pieces):.1%}" for count in counts))


if __name__ == "__main__":
    main("Loops", delay, false_alarms)
