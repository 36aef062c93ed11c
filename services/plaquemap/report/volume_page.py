"""report.html for a 3D sample. Its size does not grow with the sample or its objects."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Box, Volume
from plaquemap.core.messages import Job
from plaquemap.core.model import ModelCard
from plaquemap.core.quantities import Quantities
from plaquemap.report import verdict
from plaquemap.report.charts import depth_chart
from plaquemap.report.cloud import Scene
from plaquemap.report.dots import Colouring, Dots, upright
from plaquemap.report.examples import Crop, box_around, galleries, grey_crop
from plaquemap.report.projections import middle_planes, project_slabs
from plaquemap.report.regions import Row, region_figures
from plaquemap.report.rendering import render
from plaquemap.report.seams import Assembly

if TYPE_CHECKING:
    from plaquemap.registration.quality import Quality

_SLABS, _SLABS_ON_THE_PAGE = 9, 36


@dataclass(frozen=True)
class Registered:
    atlas_name: str
    quality: Quality
    overlay_png: bytes


@dataclass(frozen=True)
class VolumeContent:
    overview: Volume
    tissue: np.ndarray
    """The mask, on the overview's grid."""
    read_crop: Callable[[str, Box], tuple[np.ndarray, np.ndarray]]
    """From a marker and a box inside the working grid to the image and the object ids there."""
    registered: Registered | None = None
    assembly: Assembly | None = None


def render_volume_report(
    job: Job, card: ModelCard, quantities: Quantities, content: VolumeContent
) -> str:
    colouring, overview = Colouring.of(quantities.regions), content.overview
    tissue, _ = upright(Volume(content.tissue, overview.grid, overview.orientation))
    scene = Scene(tissue, len(quantities.markers))
    markers = [
        _marker(name, job, quantities, content, colouring, tissue.data, scene)
        for name in quantities.markers
    ]
    checks = [verdict.check_registration(content.registered.quality)] if content.registered else []
    checks += content.assembly.passed() if content.assembly else []
    return render(
        "volume.html",
        title=next(iter(job.sample.markers.values())).path.name,
        job=job,
        card=card,
        notes=job.notes,
        checks=checks + [check for marker in markers for check in marker["checks"]],
        markers=markers,
        legend=colouring.legend,
        scene=scene,
        planes=middle_planes(overview, content.tissue),
        tissue_share=np.count_nonzero(content.tissue) / content.tissue.size,
        registered=content.registered,
        assembly=content.assembly,
        excluded=[region.name for region in quantities.excluded],
    )


def _marker(
    name: str,
    job: Job,
    quantities: Quantities,
    content: VolumeContent,
    colouring: Colouring,
    upright_tissue: np.ndarray,
    scene: Scene,
) -> dict[str, Any]:
    def crop(row: Row) -> Crop:
        return grey_crop(row, *content.read_crop(name, box_around(row, job.grid)), job.grid)

    objects, depth = (_own(table, name) for table in (quantities.objects, quantities.depth))
    [whole], markers = _own(quantities.summary, name).to_dict("records"), quantities.markers
    regions = region_figures(quantities.regions, name, colouring.divisions)
    checks = chain(
        verdict.check_totals(whole, "objects"),
        verdict.check_regions(regions.tree) if regions else [],
        verdict.check_objects(objects),
        verdict.check_depth(depth),
    )
    examples = galleries(objects, crop, len(markers))
    overview, matrix = upright(content.overview)
    dots, slabs = Dots.of(objects, colouring, matrix), _SLABS_ON_THE_PAGE // len(markers)
    return {
        "name": name,
        "whole": whole,
        "checks": verdict.of_marker(checks, name, markers),
        "regions": regions,
        "galleries": examples,
        "cloud": scene.cloud(dots, len(dots)),
        "slabs": project_slabs(overview, upright_tissue, dots, colouring, min(_SLABS, slabs)),
        "chart": depth_chart(depth),
    }


def _own(table: pd.DataFrame, marker: str) -> pd.DataFrame:
    """A marker's rows lie together, so millions of them need not be copied."""
    own = (table["marker"] == marker).to_numpy()
    first = own.argmax() if own.any() else 0
    return table.iloc[first : first + np.count_nonzero(own)]
