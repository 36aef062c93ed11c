"""A benchmark's figures reach the table, and its misses reach the exit status."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.figures import at_least, at_most, state, under, within

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """
import argparse, os, signal
from benchmarks.figures import *

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--size")
    parser.parse_args()
    {}

record(main)
"""


@pytest.fixture
def bench(tmp_path):
    """Runs a benchmark made of the statements, and returns the process and the table's rows."""

    def run(name, statements, *arguments):
        (tmp_path / f"{name}.py").write_text(PROGRAM.format(statements))
        done = subprocess.run(
            # Cached bytecode would hide a rewrite of the same size within the same second.
            [sys.executable, "-Bm", name, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        lines = (tmp_path / "bench-out/figures.md").read_text("utf-8").splitlines()
        return done, [line[2:-2].split(" | ") for line in lines[2:]]

    return run


@pytest.mark.parametrize(
    ("target", "met", "missed"),
    [
        (at_least(2), [2, 3], [1.99999]),
        (at_most(2), [2, -3], [2.00001]),
        (under(2), [1.99999], [2]),
        (within(2), [-2, 2], [-2.00001, 2.00001]),
    ],
)
def test_targets_judge_the_unrounded_value(target, met, missed, capsys):
    for value in *met, *missed, math.nan:
        state("Figure", value, "s", target)
    verdicts = re.findall(r"(\w+)\)$", capsys.readouterr().out, re.MULTILINE)
    assert verdicts == ["met"] * len(met) + ["missed"] * (len(missed) + 1)


def test_a_miss_fails_the_program_once_all_is_measured(bench):
    done, rows = bench(
        "one",
        "state('Volume', -0.123, '%', within(0.1)); require('Named', False); state('CPU', 2e4)",
    )
    assert (done.returncode, done.stderr.split()) == (1, ["Missed:", "Volume", "Named"])
    assert [row[:5] for row in rows] == [
        ["one", "Volume", "-12.3%", "within ±10%", "**missed**"],
        ["one", "Named", "no", "yes", "**missed**"],
        ["one", "CPU", "20,000", "", ""],
    ]


def test_a_run_replaces_only_its_own_rows_and_gives_its_conditions(bench):
    bench("one", "state('Old', 1, '', at_least(2))")
    bench("two", "skip('Kept', 'no peer')")
    done, (new, kept) = bench("one", "state('New', 3, '', at_least(2))", "--size", "a|b")
    assert done.returncode == 0
    assert new[:5] == ["one", "New", "3", "at least 2", "met"]
    assert kept[:3] == ["two", "Kept", "not measured: no peer"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", new[5])
    assert re.fullmatch(r".+, \d+ cores", new[6])
    assert (new[7], kept[7]) == (r"--size 'a\|b'", "none")


@pytest.mark.parametrize(
    ("statements", "stated"),
    [
        ("1 / 0", []),
        ("state('First', 1); 1 / 0", ["First"]),
        ("state('First', 1); os.kill(os.getpid(), signal.SIGKILL)", ["First"]),
    ],
)
def test_a_run_that_stops_early_says_so(bench, statements, stated):
    bench("one", "require('Old', True)")
    done, rows = bench("one", statements)
    assert done.returncode != 0
    assert [row[1] for row in rows] == [*stated, "Ran to its end"]
    assert rows[-1][4] == "**missed**"


@pytest.mark.parametrize("flag", ["--help", "--mistyped"])
def test_the_usage_message_keeps_the_last_run(bench, flag):
    _, before = bench("one", "require('Old', True)")
    assert bench("one", "require('New', True)", flag)[1] == before
