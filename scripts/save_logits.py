"""Saves the real inputs of the benchmarks into a folder.

xlm-roberta.npy   16 rows of 250,002 f32 logits, each for the word after a passage of text.txt
history.json      the first 131,072 tokens of text.txt in that model's vocabulary
text.txt          English prose: Python's language reference and docstrings
vocab-262k.gguf   Gemma's vocabulary of 262,144 tokens, for DRY's string breakers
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
from transformers import AutoModelForMaskedLM, AutoTokenizer

from llama_source import llama_source

MODEL = "FacebookAI/xlm-roberta-base"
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    text = prose()
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
    tokens = tokenizer.encode(text, add_special_tokens=False, verbose=False)[:HISTORY]
    if len(tokens) < HISTORY:
        raise SystemExit(f"the text has only {len(tokens)} tokens")

    # The model sees the passage, the gap, and nothing of what really follows.
    gap = [tokenizer.mask_token_id] * 4
    passages = [
        [tokenizer.bos_token_id, *tokens[end - PASSAGE : end], *gap, tokenizer.eos_token_id]
        for end in range(HISTORY // ROWS, HISTORY + 1, HISTORY // ROWS)
    ]
    model = AutoModelForMaskedLM.from_pretrained(MODEL, revision=REVISION)
    with torch.no_grad():
        states = model.roberta(torch.tensor(passages)).last_hidden_state
        logits = model.lm_head(states[:, 1 + PASSAGE])

    np.save(folder / "xlm-roberta.npy", logits.numpy())
    (folder / "text.txt").write_text(text, encoding="utf-8")
    shutil.copy(llama_source() / "models" / "ggml-vocab-gemma-4.gguf", folder / "vocab-262k.gguf")
    # Last, because make takes it as the sign that all is there.
    (folder / "history.json").write_text(json.dumps({"prompt": tokens, "output": []}))


if __name__ == "__main__":
    main()
