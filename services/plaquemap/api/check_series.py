"""What `plaquemap check` says of stained sections."""

from collections import Counter

import numpy as np

from plaquemap.core.messages import SeriesJob
from plaquemap.core.orientation import describe
from plaquemap.core.series import Series, Slide
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.slides.thumbnail import read_slide_thumbnail
from plaquemap.report.preview import draw_contact_sheet
from plaquemap.segmentation.section_tissue import find_section

_SLIDES_SHOWN = 12


def series_facts(job: SeriesJob) -> dict[str, str]:
    series = job.series
    facts = {}
    for marker in series.markers:
        own = [slide for slide in series.slides if slide.marker == marker]
        ends = " to ".join(dict.fromkeys(slide.path.name for slide in (own[0], own[-1])))
        facts[f"Marker {marker}"] = ends + f" ({len(own):,} sections)" * (len(own) > 1)
        if len(own) > 1:
            facts[f"Spacing of {marker}"] = _spell_spacing(own, series)
    largest = max(series.slides, key=lambda slide: np.prod(slide.grid.shape))
    extent_mm = spell_shape(round(extent / 1000, 2) for extent in largest.grid.extent_um[1:])
    tiles = f", {len(largest.tiles.sections[0].tiles):,} camera tiles" if largest.tiles else ""
    sizes = Counter(spell_shape(slide.grid.voxel_um[1:]) for slide in series.slides)
    code = series.orientation
    optional = {
        "Lost sections": ", ".join(map(str, series.lost)),
        "Batches": ", ".join(sorted({slide.batch for slide in series.slides} - {""})),
        "Normalised": f"by {job.settings.normalise}" * job.is_normalised,
        "Orientation": f"{code}: {describe(code)}" if code else "",
    }
    return facts | {
        "Size (y, x)": f"{spell_shape(largest.grid.shape[1:])} pixels, {extent_mm} mm{tiles}",
        "Pixel size": ", ".join(f"{size} µm" for size, _ in sizes.most_common(4)),
        **{name: fact for name, fact in optional.items() if fact},
    }


def series_preview(job: SeriesJob) -> bytes:
    slides = job.series.slides
    panels = {}
    for index in np.unique(np.linspace(0, len(slides) - 1, _SLIDES_SHOWN).round().astype(int)):
        rgb, pixel_um, is_whole = read_slide_thumbnail(slides[index])
        is_outlined = is_whole and job.settings.tissue == "find"
        tissue = find_section(rgb, pixel_um) if is_outlined else np.ones(rgb.shape[:2], bool)
        panels[slides[index].name + " (its middle)" * (not is_whole)] = rgb, tissue
    return draw_contact_sheet(panels, job.series.orientation)


def _spell_spacing(slides: list[Slide], series: Series) -> str:
    gaps = np.diff([slide.position_um for slide in slides])
    if not series.positions_known:
        return "not given"
    spread = f", from {gaps.min():g} to {gaps.max():g}" * bool(np.ptp(gaps) > 1e-6)
    return f"{np.median(gaps):g} µm{spread}; {gaps.sum() / 1000:.3g} mm in all"
