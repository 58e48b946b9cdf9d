import re
import subprocess
import sys

import pytest

import manual
from manual import PAGES, ROOT


@pytest.mark.parametrize("page", [page for page in PAGES if manual.examples(page)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run(page)


def prose_of(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors_of(path):
    """GitHub makes an anchor of a heading's letters, digits and hyphens, with one for a space."""
    headings = re.findall(r"^#+ (.+)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each link that stays within the repository."""
    source = ROOT / page
    for link in re.findall(r"\]\(([^):\s]+)\)", prose_of(source)):
        file, _, anchor = link.partition("#")
        yield ((source.parent / file).resolve() if file else source), anchor


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert set((ROOT / "docs").resolve().glob("*.md")) <= {to for to, _ in links_of("README.md")}


def test_the_stub_describes_the_extension(tmp_path):
    generator = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "tokendraw._core"]
    subprocess.run([*generator, "-o", tmp_path / "made.pyi"], check=True)

    def outline(path):
        found = re.findall(r"^class (\w+)|^ +def (\w+)|^([A-Z_]+):", path.read_text(), re.MULTILINE)
        return set(map("".join, found)) - {"Error"}

    assert outline(tmp_path / "made.pyi") == outline(ROOT / "python/tokendraw/_core.pyi")
