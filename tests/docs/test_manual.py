"""The manual names only pages, flags, settings and modules that exist."""

import re

import pytest
import yaml

from plaquemap.cli.arguments import build_parser
from plaquemap.core.settings import Settings, parse_settings
from tests.docs.pages import FENCED, PAGES, ROOT, blocks, commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_commands_and_settings_are_accepted(page):
    for language, text in blocks(page):
        for words in commands(text):
            assert build_parser().parse_args(words).function
        stated = yaml.safe_load(text) if language == "yaml" else None
        if isinstance(stated, dict) and set(stated) & set(Settings.model_fields):
            assert parse_settings({"image": "brain.tif", "atlas": "mouse"} | stated)


def test_each_step_of_the_papers_names_a_module():
    cells = re.findall(r"^\|[^|]*\| (`[^|]*) \|", prose(ROOT / "docs/papers.md"), re.MULTILINE)
    modules = [name for cell in cells for name in re.findall(r"`(.*?)`", cell)]
    assert len(modules) > 20
    assert [name for name in modules if not (ROOT / "services/plaquemap" / name).exists()] == []
