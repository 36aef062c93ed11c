"""Writing a comparison's maps, tables, figures and record."""

import json
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np

from plaquemap.core.geometry import Volume
from plaquemap.formats import layout
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.formats.results import write_csv
from plaquemap.report.comparison_figures import FIGURES, draw_figures
from plaquemap.report.comparison_page import render_comparison
from plaquemap.statistics.results import Comparison
from plaquemap.store.base import Store
from plaquemap.study.gathering import Gathered
from plaquemap.study.settings import StudySettings

FAILED_FIT = "failed_registration.png"
_CONTRAST_MAPS = ("t", "p_corrected", "clusters", "tested")
_TABLES = ("totals", "animals", "clusters", "cluster_regions", "cluster_animals", "regions")
_OWNED = (
    layout.STUDY_RECORD,
    layout.REPORT,
    FAILED_FIT,
    *(f"{name}.nii.gz" for name in (*_CONTRAST_MAPS, "template", "annotation")),
    *(f"{name}.csv" for name in (*_TABLES, "bootstrap", "registrations")),
    *(f"figures/{name}.svg" for name in FIGURES),
)


def write_comparison(
    store: Store, title: str, gathered: Gathered, result: Comparison, settings: StudySettings
) -> None:
    """The record goes first and comes back last, so that no mix of two results looks whole."""
    cohort = gathered.cohort
    figures = draw_figures(result, cohort, gathered.anatomy, gathered.space.orientation)
    page = render_comparison(title, result, figures)
    for key in _OWNED:
        store.delete(key)
    for name, data in _maps(gathered, result).items():
        with store.writing(f"{name}.nii.gz") as path:
            volume = Volume(data, cohort.grid, gathered.space.orientation)
            write_nifti(path, volume, gathered.space.affine_mm)
    tables = {name: getattr(result, name) for name in (*_TABLES, "bootstrap")}
    for name, table in (tables | {"registrations": gathered.registrations}).items():
        if table is not None:
            with store.writing(f"{name}.csv") as path:
                write_csv(path, table)
    for name, svg in figures.items():
        store.write(f"figures/{name}.svg", svg)
    store.write(layout.REPORT, page.encode())
    record = _record(gathered, result, settings)
    store.write(layout.STUDY_RECORD, json.dumps(record, indent=2).encode() + b"\n")


def _maps(gathered: Gathered, result: Comparison) -> dict[str, np.ndarray]:
    """With several contrasts, a fourth axis runs over them."""
    maps = {}
    for name in _CONTRAST_MAPS:
        each = [getattr(contrast, name) for contrast in result.contrasts]
        maps[name] = np.stack(each, axis=3) if each[1:] else each[0]
    if gathered.anatomy is not None:
        maps["template"] = gathered.anatomy
    if gathered.cohort.atlas:
        maps["annotation"] = gathered.cohort.atlas.annotation
    return maps


def _record(
    gathered: Gathered, result: Comparison, settings: StudySettings
) -> Mapping[str, object]:
    return {
        "format_version": layout.FORMAT_VERSION,
        "contrasts": [contrast.name for contrast in result.contrasts],
        "notes": result.notes,
        "methods": result.methods,
        "kernel_um": result.kernel_um,
        "settings": settings.model_dump(mode="json"),
        "samples": [vars(row) for row in gathered.cohort.rows],
        "grid": vars(gathered.cohort.grid),
        "plaquemap": version("plaquemap"),
    }
