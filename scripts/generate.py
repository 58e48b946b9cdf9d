"""Writes what follows from the stages' descriptions: the manual's tables and Python's keywords.

With --check it changes nothing, and fails where a file is out of date.
"""

import argparse
import re
import sys
import textwrap
from pathlib import Path

from tokendraw import _core
from tokendraw._schema import SETTINGS, Setting

ROOT = Path(__file__).resolve().parents[1]

KEYWORDS = '''\
"""The settings as keywords, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

# A token id, a text, or several of those.
TokenList: TypeAlias = int | str | Iterable[int | str]
Biases: TypeAlias = Mapping[Any, float] | Iterable[Any]


class Keywords(TypedDict, total=False):
'''


def row_of(setting: Setting) -> str:
    names = ", ".join(f"`{name}`" for name in (setting.name, *setting.aliases))
    cells = (names, setting.default_text, setting.range_text, setting.help)
    return ("| " + " | ".join(cells) + " |\n").replace("|  |", "| |")


def table_of(section: str) -> str:
    if section == "dialects":
        orders = _core.ORDERS.items()
        rows = (f"| {name} | `{'` `'.join(stages)}` |\n" for name, stages in orders)
        return "| Dialect | Order |\n|---|---|\n" + "".join(rows)
    rows = (row_of(setting) for setting in SETTINGS if setting.section == section)
    return "| Setting | Default | Range | Meaning |\n|---|---|---|---|\n" + "".join(rows)


def manual(text: str) -> str:
    """Each table follows a comment that names its section."""
    for section in {setting.section for setting in SETTINGS}:
        if f"<!-- table: {section} -->" not in text:
            sys.exit(f"docs/settings.md has no table for the section {section}")
    pattern = r"(<!-- table: (\w+) -->\n)(\|.*\n)*"
    return re.sub(pattern, lambda match: match[1] + table_of(match[2]), text)


def keywords() -> str:
    lines = []
    for setting in SETTINGS:
        lines += [f"# {line}" for line in textwrap.wrap(setting.help, 94)]
        lines += [
            f"{name}: {setting.annotation} | None" for name in (setting.name, *setting.aliases)
        ]
    return KEYWORDS + "".join(f"    {line}\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    page = ROOT / "docs/settings.md"
    texts = {page: manual(page.read_text()), ROOT / "python/tokendraw/_keywords.py": keywords()}
    for path, text in texts.items():
        if not check:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run `make generate`")


if __name__ == "__main__":
    main()
