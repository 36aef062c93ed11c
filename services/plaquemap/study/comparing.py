"""One whole comparison, which the command and the stats service both make."""

from collections.abc import Sequence
from dataclasses import replace

from plaquemap.core.errors import InputError
from plaquemap.formats.study import Listed
from plaquemap.statistics.comparison import compare_cohort
from plaquemap.statistics.design import make_design
from plaquemap.statistics.results import Comparison
from plaquemap.store.base import Store
from plaquemap.store.inputs import InputPath
from plaquemap.study.outputs import write_comparison
from plaquemap.study.runs import precision_notes, refuse_other_atlases
from plaquemap.study.settings import StudySettings
from plaquemap.study.shared_space import gather_shared
from plaquemap.study.specimens import Specimen, open_specimens


def check_study(
    study: InputPath, listed: Sequence[Listed], settings: StudySettings
) -> list[Specimen]:
    """Whatever can be found wrong before any long work."""
    make_design([entry.row for entry in listed], settings.options)
    specimens = open_specimens(study, listed, settings)
    refuse_other_atlases(specimens)
    first = specimens[0]
    if settings.template not in (None, "none") and not (first.has_anatomy or first.in_atlas):
        raise InputError(f"--template needs images to register by. Add `anatomy` to {study}.")
    return specimens


def compare_specimens(specimens: Sequence[Specimen], store: Store, progress: bool) -> Comparison:
    """Bring them onto one grid, test them, and write the results."""
    first, gather = specimens[0], gather_shared
    if first.has_anatomy and first.settings.template != "none":
        # Slow to import, and not in the stats service's image.
        from plaquemap.study.registering import gather_registered as gather
    gathered, options = gather(specimens, store, progress), first.settings.options
    if gathered.is_folded:
        options = replace(options, fold_hemispheres=False)
    result = compare_cohort(gathered.cohort, options, progress=progress)
    result = replace(
        result,
        notes=[*result.notes, *gathered.notes, *precision_notes(specimens)],
        methods=f"{gathered.methods} {result.methods}",
    )
    write_comparison(store, first.study.name, gathered, result, first.settings)
    return result


def findings(result: Comparison) -> list[str]:
    """A line for each contrast."""
    counts = result.clusters["contrast"].value_counts()
    return [
        f"{row['contrast']}: whole-brain load p = {row['p']:.2g}, "
        f"{counts.get(row['contrast'], 0)} significant cluster(s)"
        for row in result.totals.to_dict("records")
    ]
