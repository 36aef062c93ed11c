"""The manual's pages, and the code on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language and text of each."""
    return FENCED.findall(page.read_text(encoding="utf-8"))


def commands(text):
    """The words after each `plaquemap`, but for synopses."""
    lines = re.findall(r"^plaquemap (.*)", text.replace("\\\n", " "), re.MULTILINE)
    split = (shlex.split(line, comments=True) for line in lines)
    return [words for words in split if not any("[" in word for word in words)]
