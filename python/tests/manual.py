"""The manual's pages, and the Python examples in them."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT)) for glob in ("*.md", "docs/*.md") for path in ROOT.glob(glob)
)

# An example that imports one of these modules runs in the tests of that engine, in engines/.
ENGINES = {"llama_cpp": "llama_cpp", "openai": "vllm", "trl": "trl", "vllm": "vllm"}


def engine_of(example):
    modules = re.findall(r"^(?:import|from) (?:tokendraw\.)?(\w+)", example, re.MULTILINE)
    return next((ENGINES[module] for module in modules if module in ENGINES), None)


def examples(page, engine=None):
    """The page's examples that need this engine, or by default those that need none."""
    blocks = re.findall(r"```(?:python|py)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [block for block in map(textwrap.dedent, blocks) if engine_of(block) == engine]


def run(page, engine=None, replacements=()):
    """Runs those examples in order, so that each can use the names that earlier ones made."""
    names = {}
    for number, example in enumerate(examples(page, engine), 1):
        for old, new in replacements:
            example = example.replace(old, new)
        exec(compile(example, f"{page}, example {number}", "exec"), names)


def run_all(engine, *replacements):
    """Each replacement is a pair of texts, such as a model's name and the test's own model."""
    pages = [page for page in PAGES if examples(page, engine)]
    for page in pages:
        run(page, engine, replacements)
    return pages
