"""What the library's stages say of themselves and of their settings."""

import sys
import textwrap
from typing import Any, NamedTuple

from tokendraw import _core


class Stage(NamedTuple):
    name: str
    edits: bool  # it changes or bans single tokens, and so matters in greedy decoding too
    learns: bool
    cuts: bool


class Setting(NamedTuple):
    name: str
    aliases: list[str]
    annotation: str
    default: Any
    low: float
    high: float
    help: str
    section: str  # of the manual
    stages: list[str]  # that read it
    turns_on: bool
    is_secret: bool  # its value must never be printed or logged

    @property
    def default_text(self) -> str:
        if isinstance(self.default, float):
            return f"{self.default:g}"
        words = {"None": "unset", "[]": "empty", "True": "true", "False": "false"}
        return words.get(str(self.default), str(self.default))

    @property
    def range_text(self) -> str:
        has_low, has_high = self.low > -sys.float_info.max, self.high < sys.float_info.max
        if has_low and has_high:
            return f"{self.low:g} to {self.high:g}"
        if has_low:
            return "above 0" if 0 < self.low < 1e-38 else f"{self.low:g} or more"
        return f"up to {self.high:g}" if has_high else ""


STAGES = {fields[0]: Stage(*fields) for fields in _core.STAGES}
SETTINGS = [Setting(*fields) for fields in _core.SETTINGS]
SETTING_NAMES = frozenset(name for each in SETTINGS for name in (each.name, *each.aliases))


def help_text() -> str:
    """A paragraph for each setting, for a docstring."""
    indent = " " * 8
    return "".join(
        f"\n    {each.name} ({', '.join(filter(None, (each.default_text, each.range_text)))})\n"
        + textwrap.fill(each.help, 96, initial_indent=indent, subsequent_indent=indent)
        for each in SETTINGS
    )
