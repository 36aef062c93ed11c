"""The register stage for a series without blockface: a place in the atlas for each section."""

from dataclasses import dataclass, field

import numpy as np

from plaquemap.core.atlas import Atlas
from plaquemap.core.errors import RegistrationError
from plaquemap.core.messages import SeriesJob, SeriesTask
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide
from plaquemap.formats.anchoring import read_anchors
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.formats.slides import layout
from plaquemap.formats.slides.surveys import (
    ReportPart,
    read_section,
    write_placement,
    write_report_part,
)
from plaquemap.registration.series import verdict
from plaquemap.registration.series.anchored import place_anchored
from plaquemap.registration.series.fit import Section, fit_series
from plaquemap.registration.series.stacking import SectionStack
from plaquemap.registration.slices import Picture
from plaquemap.report.overlay import draw_overlay
from plaquemap.store.base import Store
from plaquemap.store.inputs import reach

_PICTURE_SIZE = 192
_SPECK = 64
"""Pixels of such a picture: scattered dust, once shrunk, leaves fewer."""


@dataclass(frozen=True)
class _Placed:
    """By slide name."""

    placements: dict[str, Placement]
    finding: str
    agreement: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None


def place_series(task: SeriesTask, store: Store) -> None:
    job = task.job
    assert job.settings.atlas
    atlas = load_atlas(job.settings.atlas, job.atlas_fingerprint)
    pictures = _pictures(task, store)
    slides = [slide for slide in job.series.slides if slide.name in pictures]
    if not slides:
        raise RegistrationError("No slide shows tissue, so none can be placed. Check the images.")
    anchored = job.settings.anchoring
    placed = _by_anchors(job, slides, atlas) if anchored else _by_fit(job, slides, pictures, atlas)
    stack = SectionStack(atlas)
    outside = {name: stack.outside(pictures[name], at) for name, at in placed.placements.items()}
    problem = placed.problem or verdict.overhang_problem(np.array([*outside.values()]))
    left_out = []
    for slide in job.series.slides:
        name, agreement = slide.name, placed.agreement.get(slide.name)
        concern: str | None = "It is not anchored." if name in pictures else "No tissue was found."
        if name in outside:
            concern = verdict.section_problem(outside[name], agreement != 0)
            if problem or not concern:
                stack.add(pictures[name], placed.placements[name], slide.reach_um)
        left_out += [name] * bool(concern)
        write_placement(
            store,
            task.folder,
            slide,
            None if concern else placed.placements[name],
            problem=concern,
            atlas_agreement=agreement,
            outside_atlas=outside.get(name),
            doubt=outside.get(name, 1) + (0 if agreement is None else 1 - agreement),
        )
    _publish(store, task.folder, stack, placed, left_out, problem)


def _pictures(task: SeriesTask, store: Store) -> dict[str, Picture]:
    """Of the slides that show tissue."""
    pictures = {}
    for slide in task.job.series.slides:
        view = read_section(store, task.inputs[slide.name])
        if view.tissue.any():
            picture = Picture(view.rgb, view.tissue, view.pixel_um, view.origin_um)
            pictures[slide.name] = picture.prepared(_PICTURE_SIZE)
    return {name: picture for name, picture in pictures.items() if picture.mask.sum() > _SPECK}


def _by_anchors(job: SeriesJob, slides: list[Slide], atlas: Atlas) -> _Placed:
    assert job.settings.anchoring
    anchors = read_anchors(reach(job.settings.anchoring), job.series.slides, atlas.grid)
    slides = [slide for slide in slides if slide.name in anchors]
    if not slides:
        raise RegistrationError("No slide that shows tissue is anchored. Check the anchoring.")
    chosen = [anchors[slide.name] for slide in slides]
    placements = place_anchored(slides, chosen, atlas.grid, job.series.positions_known)
    return _Placed(
        {slide.name: placement for slide, placement in zip(slides, placements, strict=True)},
        f"{len(slides)} sections lie where {job.settings.anchoring.name} anchors them.",
    )


def _by_fit(
    job: SeriesJob, slides: list[Slide], pictures: dict[str, Picture], atlas: Atlas
) -> _Placed:
    orientation, names = job.series.orientation, [slide.name for slide in slides]
    assert orientation
    sections = [
        Section(pictures[s.name], s.grid.extent_um[1:], s.position_um, max(s.reach_um), s.mirrored)
        for s in slides
    ]
    fit = fit_series(sections, atlas, orientation, job.settings.hemisphere)
    side = "" if fit.hemisphere == "both" else f" of the {fit.hemisphere} hemisphere"
    return _Placed(
        dict(zip(names, fit.placements, strict=True)),
        f"The sections{side} were cut {abs(fit.tilt_degrees[0]):.0f}° (top to bottom) and "
        f"{abs(fit.tilt_degrees[1]):.0f}° (side to side) off the atlas's planes; agreement "
        f"{fit.typical_agreement:.2f}. The brain is {fit.scale[0]:.2f} times the atlas along the "
        f"series and {fit.scale[1]:.2f} times across.",
        dict(zip(names, fit.agreement.tolist(), strict=True)),
        verdict.series_notes(fit, orientation),
        verdict.series_problem(fit, orientation),
    )


def _publish(
    store: Store,
    folder: str,
    stack: SectionStack,
    placed: _Placed,
    left_out: list[str],
    problem: str | None,
) -> None:
    volume = stack.volume()
    heading = "The atlas's outline (blue) and inner borders (orange) over the placed sections"
    png = draw_overlay(volume, volume.data > 0, stack.labels, "FAILED. " * bool(problem) + heading)
    store.write(layout.OVERLAY, png)
    if problem:
        picture = store.root / layout.OVERLAY
        raise RegistrationError(f"The registration failed. {problem} See {picture}")
    with store.writing(layout.STACK) as path:
        write_nifti(path, volume)
    unplaced = f"Not placed in the atlas, and left out of its tables: {name_some(left_out)}."
    part = ReportPart(
        title="Sections in the atlas",
        text=placed.finding,
        pngs=[png],
        findings=[placed.finding],
        notes=placed.notes + [unplaced] * bool(left_out),
    )
    write_report_part(store, folder, part)
