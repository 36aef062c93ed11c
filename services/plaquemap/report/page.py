"""report.html: one file that needs no network and runs no script."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.quantities import Quantities
from plaquemap.report.charts import (
    MIN_TISSUE_SHARE,
    DepthChart,
    RankedRegion,
    depth_chart,
    top_regions,
)
from plaquemap.report.pictures import Crop, ReadCrop, central_sections, crop_examples, png_uri


@dataclass(frozen=True)
class _MarkerPart:
    name: str
    whole: dict[str, object]
    shares: list[dict[str, object]]
    """The region table's parentless rows, which add up to `whole`."""
    crops: list[Crop]
    regions: list[RankedRegion]
    depth: DepthChart | None


def render_report(
    *,
    title: str,
    quantities: Quantities,
    facts: Mapping[str, str],
    notes: Sequence[str],
    overview: Volume,
    overlay_png: bytes | None,
    read_crop: ReadCrop,
    grid: Grid,
) -> str:
    """The page as HTML. Its size does not grow with the sample or the number of objects.

    `overview` is an image of the whole sample. `read_crop` gets boxes that lie inside `grid`,
    at most 12 per marker.
    """
    return render(
        "report.html",
        title=title,
        facts=facts,
        notes=notes,
        with_atlas=quantities.regions is not None,
        excluded=quantities.excluded,
        min_tissue_percent=100 * MIN_TISSUE_SHARE,
        overlay_uri=png_uri(overlay_png) if overlay_png else None,
        sections=central_sections(overview, quantities.objects),
        markers=[_marker_part(quantities, name, read_crop, grid) for name in quantities.markers],
    )


def render(template: str, **values: object) -> str:
    """Any text among the values stays text."""
    environment = Environment(
        loader=PackageLoader("plaquemap.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    environment.tests["missing"] = pd.isna
    return environment.get_template(template).render(values)


def _marker_part(quantities: Quantities, name: str, read_crop: ReadCrop, grid: Grid) -> _MarkerPart:
    def own(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["marker"] == name]

    shares, ranked = [], []
    if quantities.regions is not None:
        regions = own(quantities.regions)
        roots = regions[regions["parent_id"].isna()]
        shares = roots[(roots["region_id"] > 0) | (roots["hemisphere"] == "both")].to_dict(
            "records"
        )
        ranked = top_regions(regions)
    return _MarkerPart(
        name=name,
        whole=own(quantities.summary).to_dict("records")[0],
        shares=shares,
        crops=crop_examples(own(quantities.objects), read_crop, grid),
        regions=ranked,
        depth=depth_chart(own(quantities.depth)),
    )


def _number(value: float | None) -> str:
    """Three significant digits without an exponent. Counts stay whole, and a dash is no value."""
    if value is None or pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, int) or value == 0 or math.isinf(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
