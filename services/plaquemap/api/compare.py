"""`plaquemap compare`: where groups of animals differ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plaquemap.core.errors import ending_on_outage
from plaquemap.core.places import Place, PlaceLike, parse_place
from plaquemap.formats import layout
from plaquemap.formats.study import locate, read_study
from plaquemap.statistics.results import Comparison
from plaquemap.store.inputs import reach
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim
from plaquemap.study.comparing import check_study, compare_specimens, findings
from plaquemap.study.settings import parse_study_settings


@dataclass(frozen=True)
class CompareResult:
    out: Place
    comparison: Comparison
    """The tables and maps that were written."""

    def summary(self) -> str:
        notes = (f"Note: {note}" for note in self.comparison.notes)
        return "\n".join(
            [*findings(self.comparison), *notes, f"Report: {self.out / layout.REPORT}"]
        )


@ending_on_outage()
def compare(
    study: PlaceLike, out: PlaceLike, *, progress: bool = False, **settings: Any
) -> CompareResult:
    """Test where the samples that a CSV or Excel file lists differ, and write the results.

    `settings` are the command's flags, such as `control`, `covariates` and `permutations`: the
    fields of `statistics.methods.Options` and `study.settings.StudySettings`.
    """
    places = (parse_place(given) for given in (study, out))
    source, folder = (p.expanduser() if isinstance(p, Path) else p for p in places)
    path, chosen = reach(source), parse_study_settings(settings)
    listed = read_study(path, chosen.columns)
    cells = (cell for each in listed for cell in (each.path, each.anatomy, each.coverage) if cell)
    refuse_inputs_inside(folder, source, *(locate(path, cell) for cell in cells))
    specimens = check_study(path, listed, chosen)
    with claim(folder, "compare") as store:
        return CompareResult(folder, compare_specimens(specimens, store, progress))
