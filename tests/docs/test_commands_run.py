"""Each page's commands and Python run in their order, on stand-ins for the reader's files."""

import shutil
from pathlib import Path

import pytest

from plaquemap.cli.main import main
from tests.docs import stand_ins
from tests.docs.pages import PAGES, blocks, commands

_BRIEFLY = {
    "train": ["--steps", "30"],
    "compare": ["--permutations", "100"],
    "run": ["--workers", "1"],
    "stitch": ["--workers", "1"],
}
_RUN_ELSEWHERE = {
    "atlases": "formats/test_atlases.py, on the published files",
    "blockface": "blockface/test_donor_run.py",
    "bucket": "cluster",
    "checking": "viewer",
    "deploy": "cluster",
    "series": "slides/test_series_in_atlas.py",
    "triton": "cluster",
}


def test_no_page_with_commands_is_left_out():
    having = {page.stem for page in PAGES if any(commands(text) for _, text in blocks(page))}
    assert having == {*stand_ins.BY_PAGE, *_RUN_ELSEWHERE}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem in stand_ins.BY_PAGE], ids=lambda page: page.stem
)
def test_the_commands_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = stand_ins.install_atlases(tmp_path / "atlases")
    monkeypatch.setenv("BRAINGLOBE_CONFIG_DIR", str(config.parent))
    monkeypatch.setattr("brainglobe_atlasapi.config.CONFIG_PATH", config)  # Fixed on import.
    stand_ins.BY_PAGE[page.stem]()
    # A page's Python may read what a later command writes.
    for language, text in sorted(blocks(page), key=lambda block: block[0] == "python"):
        if language == "python":
            exec(text, {})
        for words in commands(text):
            out = Path(words[words.index("--out") + 1]) if "--out" in words else None
            if out and out.is_dir():
                shutil.rmtree(out)
            assert main(words + _BRIEFLY.get(words[0], [])) == 0, (words, capsys.readouterr().err)
            assert out is None or out.exists()
