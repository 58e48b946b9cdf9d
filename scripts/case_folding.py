"""Writes src/request/case_folding.h from this Python's Unicode data."""

import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    first: int
    folded: list[int]
    count: int = 1
    stride: int = 1

    def extend(self, character: int, folded: list[int]) -> bool:
        distance = character - self.first
        stride = distance if self.count == 1 else self.stride
        expected = [self.folded[0] + distance, *self.folded[1:]]
        if stride > 2 or distance != self.count * stride or folded != expected:
            return False
        self.count += 1
        self.stride = stride
        return True

    def __str__(self) -> str:
        folded = ",".join(f"{symbol:#x}" for symbol in self.folded)
        return f"{{{self.first:#x},{self.count},{self.stride},{{{folded}}}}},"


def main() -> None:
    runs: list[Run] = []
    for character in range(0x80, sys.maxunicode + 1):
        folded = [ord(letter) for letter in chr(character).casefold()]
        if folded != [character] and not (runs and runs[-1].extend(character, folded)):
            runs.append(Run(character, folded))
    lines = [" "]
    for run in map(str, runs):
        if len(lines[-1]) + len(run) >= 100:
            lines.append(" ")
        lines[-1] += " " + run
    table = "\n".join(lines)
    (Path(__file__).parents[1] / "src/request/case_folding.h").write_text(
        f"""// The full case folding of Unicode {unicodedata.unidata_version}, beyond ASCII.
// scripts/case_folding.py writes this file.
#pragma once

#include "sequence/token_texts.h"

namespace tokendraw {{

// clang-format off
inline constexpr FoldingRun kCaseFolding[] = {{
{table}
}};
// clang-format on

}}  // namespace tokendraw
"""
    )


if __name__ == "__main__":
    main()
