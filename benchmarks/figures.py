"""How every benchmark states its figures, and the one table that they go into.

It imports nothing heavy, since the benchmarks of memory must stay small themselves.
"""

import operator
import os
import platform
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

OUT = Path("bench-out")
HEADINGS = "Benchmark", "Figure", "Measured", "Target", "Result", "Date", "Processor", "Arguments"
MET, MISSED = "met", "**missed**"


@dataclass(frozen=True)
class Target:
    wording: str
    compare: Callable[[float, float], bool]
    limit: float


# NaN misses each of these.
at_least = partial(Target, "at least ", operator.ge)
at_most = partial(Target, "at most ", operator.le)
under = partial(Target, "under ", operator.lt)
within = partial(Target, "within ±", lambda value, limit: abs(value) <= limit)


@dataclass
class _Run:
    benchmark: str
    conditions: tuple[str, str, str]
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)

    def save(self, finished: bool) -> None:
        """Called for each figure, so that even a killed run is listed as unfinished."""
        rows = self.rows if finished else [*self.rows, ("Ran to its end", "no", "yes", MISSED)]
        (folder := OUT / "rows").mkdir(parents=True, exist_ok=True)
        own = "".join(_line(self.benchmark, *row, *self.conditions) for row in rows)
        (folder / f"{self.benchmark}.md").write_text(own, "utf-8")
        table = [_line(*HEADINGS), _line(*["---"] * len(HEADINGS))]
        table += [path.read_text("utf-8") for path in sorted(folder.glob("*.md"))]
        (OUT / "figures.md").write_text("".join(table), "utf-8")


_run: _Run | None = None


def record(main: Callable[[], object]) -> None:
    """Records what `main` states in place of this program's last run, then exits if it missed."""
    global _run
    date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    arguments = shlex.join(sys.argv[1:]) or "none"
    _run = this = _Run(Path(sys.argv[0]).stem, (date, _processor(), arguments))
    try:
        main()
    except Exception, KeyboardInterrupt:  # Not argparse's exit: --help must keep the last run.
        this.save(finished=False)
        raise
    finally:
        _run = None
    this.save(finished=True)
    if missed := [figure for figure, *_, result in this.rows if result == MISSED]:
        sys.exit("\n  ".join(["Missed:", *missed]))


def state(figure: str, value: float, unit: str = "", target: Target | None = None) -> None:
    """With the unit "%", the value and the limit are given as fractions."""
    if target is None:
        _add(figure, _spell(value, unit))
    else:
        result = MET if target.compare(value, target.limit) else MISSED
        _add(figure, _spell(value, unit), target.wording + _spell(target.limit, unit), result)


def require(claim: str, holds: bool) -> None:
    """A target that is not a number."""
    _add(claim, "yes" if holds else "no", "yes", MET if holds else MISSED)


def skip(figures: str, reason: str) -> None:
    """Keeps a run that lacks images or a peer from looking complete. It is not a miss."""
    _add(figures, f"not measured: {reason}")


def _add(figure: str, measured: str, target: str = "", result: str = "") -> None:
    verdict = f" (target {target}: {result.strip('*')})" if target else ""
    print(f"{figure}: {measured}{verdict}", flush=True)
    if _run:
        _run.rows.append((figure, measured, target, result))
        _run.save(finished=False)


def _spell(value: float, unit: str) -> str:
    value = 100 * value if unit == "%" else value
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{number}{'' if unit in ('', '%', '×') else ' '}{unit}"


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def _processor() -> str:
    info = Path("/proc/cpuinfo")  # On Linux, platform.processor() gives no model.
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    name = model[1] if model else platform.processor() or platform.machine()
    return f"{name}, {os.cpu_count()} cores"
