"""report.html for stained sections. Its size does not grow with the slides or their profiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image

from plaquemap.core.geometry import Box, Grid, Volume
from plaquemap.core.messages import SeriesJob
from plaquemap.core.stain_model import StainCard
from plaquemap.formats.slides.surveys import ReportPart, SectionView, Target
from plaquemap.report import verdict
from plaquemap.report.charts import series_chart
from plaquemap.report.cloud import Scene, most_dots
from plaquemap.report.dots import Colouring, Dots, spread, upright
from plaquemap.report.examples import Crop, Galleries, box_around, galleries, outlined
from plaquemap.report.pictures import Picture, image_uri, tinted
from plaquemap.report.regions import Row, region_figures
from plaquemap.report.rendering import render

_SECTIONS_SHOWN, _SECTIONS_ON_THE_PAGE, _SECTIONS_RANKED, _SECTIONS_CROPPED = 6, 32, 8, 3
_HEAT_SIDE, _TOP_PERCENTILE = 256, 99.5
_COLOURS = colormaps["inferno"].with_extremes(bad="#e1e5e9")


@dataclass(frozen=True)
class SlideContent:
    view: SectionView
    fraction: np.ndarray
    """The heatmap on the view's pixels."""
    read_profiles: Callable[[], pd.DataFrame]
    read_crop: Callable[[Box], tuple[np.ndarray, np.ndarray]]
    """The colours and the labels in a box of `grid`."""
    grid: Grid


@dataclass(frozen=True)
class SeriesContent:
    slide: Callable[[str], SlideContent]
    """It is asked for a few sections, by name."""
    parts: Sequence[ReportPart]
    target: Target | None
    read_every: Callable[[Mapping[str, int]], pd.DataFrame]
    """From an n for each marker to every nth row of the object table."""


def render_series_report(
    job: SeriesJob,
    cards: Mapping[str, StainCard],
    tables: Mapping[str, pd.DataFrame],
    content: SeriesContent,
) -> str:
    """`tables` are named like their files, and `cards` by marker."""
    sections, first = tables["sections"], job.series.slides[0].path
    batches = tables["batches"].to_dict("records") if "batches" in tables else []
    ranked = sections.nsmallest(_SECTIONS_RANKED, "look_rank")
    if "doubt" not in ranked:
        ranked = ranked[ranked["concern"] != ""]
    colouring = Colouring.of(tables.get("regions"))
    scene, clouds = _clouds(tables["summary"], content, colouring)
    markers: list[dict[str, Any]] = [
        _marker(name, tables, content, colouring) | {"cloud": clouds.get(name)}
        for name in tables["summary"]["marker"]
    ]
    checks = [*verdict.check_sections(sections)]
    checks += [verdict.check_batches(tables["batches"])] if batches else []
    ramp = _COLOURS(np.linspace(0, 1, 128)[None], bytes=True)
    return render(
        "series.html",
        title=first.name if job.one_slide else f"{first.parent.name}: {len(sections)} sections",
        job=job,
        cards=cards,
        notes=[*job.notes, *(note for part in content.parts for note in part.notes)],
        checks=checks + [check for marker in markers for check in marker["checks"]],
        markers=markers,
        legend=colouring.legend,
        scene=scene,
        batches=batches,
        ranked=[
            row | {"picture": _section(content.slide(row["section"]).view, 320)}
            for row in ranked.to_dict("records")
        ],
        parts=content.parts,
        atlas_name=content.target.atlas.name if content.target and content.target.atlas else None,
        excluded=job.settings.exclude_regions,
        colour_bar=image_uri(Image.fromarray(ramp)),
    )


def _clouds(
    summary: pd.DataFrame, content: SeriesContent, colouring: Colouring
) -> tuple[Scene | None, dict[str, Any]]:
    """The profiles where they were placed, inside the atlas's surface."""
    target = content.target
    if not (target and target.atlas):
        return None, {}
    brain, matrix = upright(Volume(target.atlas.annotation, target.grid, target.orientation))
    scene, counts = Scene(brain, len(summary)), summary.set_index("marker")["count"].to_dict()
    steps = {name: 1 + count // most_dots(len(counts)) for name, count in counts.items()}
    placed = content.read_every(steps).dropna(subset="atlas_z_um")
    return scene, {
        name: scene.cloud(Dots.of(placed[placed["marker"] == name], colouring, matrix, "atlas_"), n)
        for name, n in counts.items()
    }


def _marker(
    name: str, tables: Mapping[str, pd.DataFrame], content: SeriesContent, colouring: Colouring
) -> dict[str, Any]:
    markers = tables["summary"]["marker"].tolist()
    whole = tables["summary"].to_dict("records")[markers.index(name)]
    sections = tables["sections"][tables["sections"]["marker"] == name]
    most = min(_SECTIONS_SHOWN, _SECTIONS_ON_THE_PAGE // len(markers))
    rows = sections.iloc[spread(len(sections), most)].to_dict("records")
    slides = {row["section"]: content.slide(row["section"]) for row in rows}
    regions = region_figures(tables.get("regions"), name, colouring.divisions)
    checks = chain(
        verdict.check_totals(whole, "profiles"),
        verdict.check_regions(regions.tree) if regions else [],
    )
    return {
        "name": name,
        "whole": whole,
        "checks": verdict.of_marker(checks, name, markers),
        "regions": regions,
        "galleries": _galleries(slides, len(markers)),
        "chart": series_chart(sections),
        **_heatmaps(rows, list(slides.values())),
    }


def _heatmaps(rows: list[Row], slides: list[SlideContent]) -> dict[str, Any]:
    heats = [_heat(slide.fraction) for slide in slides]
    values = np.concatenate([heat[heat > 0] for heat in heats])
    top = float(np.percentile(values, _TOP_PERCENTILE)) if values.size else 1.0
    side = 768 if len(rows) == 1 else 512
    shown = [
        row
        | {
            "picture": _section(slide.view, side),
            "heat": _on(slide.view, _COLOURS(heat / top, bytes=True), side),
        }
        for row, slide, heat in zip(rows, slides, heats, strict=True)
    ]
    return {"shown": shown, "top_percent": 100 * top}


def _heat(fraction: np.ndarray) -> np.ndarray:
    """In cells wide enough to show a burden rather than single deposits."""
    side = -(-max(fraction.shape) // _HEAT_SIDE)
    sums, counts = (
        np.asarray(Image.fromarray(values.astype(np.float32)).reduce(side))
        for values in (np.nan_to_num(fraction), np.isfinite(fraction))
    )
    return sums / np.where(counts > 0, counts, np.nan)


def _section(view: SectionView, side: int) -> Picture:
    return _on(view, tinted(view.rgb, view.measured), side)


def _on(view: SectionView, colours: np.ndarray, side: int) -> Picture:
    return Picture.of(colours, np.multiply(view.tissue.shape, view.pixel_um), most=side)


def _galleries(slides: Mapping[str, SlideContent], markers: int) -> Galleries:
    def crop(row: Row) -> Crop:
        slide = slides[row["section"]]
        rgb, labels = slide.read_crop(box_around(row, slide.grid))
        return outlined(row, rgb, labels, row["label"], slide.grid)

    names = np.array(list(slides))[spread(len(slides), _SECTIONS_CROPPED)].tolist()
    tables = [slides[name].read_profiles().assign(section=name) for name in names]
    return galleries(pd.concat(tables, ignore_index=True), crop, markers)
