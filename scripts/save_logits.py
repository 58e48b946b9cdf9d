"""Saves the real inputs of the benchmarks into a folder.

xlm-roberta.npy       16 rows of 250,002 f32 logits, each for the word after a passage of text.txt
history.json          the first 131,072 tokens of text.txt in that masked model's vocabulary
smollm2.npy           16 such rows of 49,152 logits, from a causal model
smollm2-history.json  the first 131,072 tokens in its vocabulary
text.txt              English prose: Python's language reference and docstrings
vocab-262k.gguf       Gemma's vocabulary of 262,144 tokens, for DRY's string breakers
"""

import argparse
import ast
import json
import re
import shutil
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from llama_source import llama_source

CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MASKED = "FacebookAI/xlm-roberta-base"
REVISION = "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"
ROWS = 16
PASSAGE = 96
HISTORY = 1 << 17
CHARACTERS = 720_000


def prose() -> str:
    texts = list(topics.values())
    for module in sorted(Path(ast.__file__).parent.glob("*.py")):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                texts.append(ast.get_docstring(node) or "")
    paragraphs = (" ".join(part.split()) for text in texts for part in re.split(r"\n\s*\n", text))
    # Topics quote each other, so each paragraph is kept once.
    return "\n".join(dict.fromkeys(paragraphs))[:CHARACTERS]


def first_tokens(tokens: list[int]) -> list[int]:
    if len(tokens) < HISTORY:
        raise SystemExit(f"the text has only {len(tokens)} tokens")
    return tokens[:HISTORY]


def passages(tokens: list[int]) -> list[list[int]]:
    ends = range(HISTORY // ROWS, HISTORY + 1, HISTORY // ROWS)
    return [tokens[end - PASSAGE : end] for end in ends]


def run_masked(text: str) -> tuple[torch.Tensor, list[int]]:
    tokenizer = AutoTokenizer.from_pretrained(MASKED, revision=REVISION)
    tokens = first_tokens(tokenizer.encode(text, add_special_tokens=False, verbose=False))
    # The model sees the passage, the gap, and nothing of what really follows.
    gap = [tokenizer.mask_token_id] * 4
    inputs = [
        [tokenizer.bos_token_id, *passage, *gap, tokenizer.eos_token_id]
        for passage in passages(tokens)
    ]
    model = AutoModelForMaskedLM.from_pretrained(MASKED, revision=REVISION)
    states = model.roberta(torch.tensor(inputs)).last_hidden_state
    return model.lm_head(states[:, 1 + PASSAGE]), tokens


def run_causal(text: str) -> tuple[torch.Tensor, list[int]]:
    tokenizer = AutoTokenizer.from_pretrained(CAUSAL)
    tokens = first_tokens(tokenizer.encode(text, add_special_tokens=False, verbose=False))
    model = AutoModelForCausalLM.from_pretrained(CAUSAL, dtype=torch.float32)
    return model(torch.tensor(passages(tokens)), logits_to_keep=1).logits[:, -1], tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    text = prose()
    (folder / "text.txt").write_text(text, encoding="utf-8")
    shutil.copy(llama_source() / "models" / "ggml-vocab-gemma-4.gguf", folder / "vocab-262k.gguf")
    # Make takes the last file as the sign that all is there.
    for run, rows, history in [
        (run_masked, "xlm-roberta.npy", "history.json"),
        (run_causal, "smollm2.npy", "smollm2-history.json"),
    ]:
        with torch.no_grad():
            logits, tokens = run(text)
        np.save(folder / rows, logits.numpy())
        (folder / history).write_text(json.dumps({"prompt": tokens, "output": []}))


if __name__ == "__main__":
    main()
