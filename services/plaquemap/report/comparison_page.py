"""A comparison's report.html: one file that needs no network and runs no script."""

import base64
from collections.abc import Mapping

from plaquemap.report.rendering import render
from plaquemap.statistics.results import Comparison

_CLUSTER_ROWS, _REGION_ROWS = 30, 15


def render_comparison(title: str, result: Comparison, figures: Mapping[str, bytes]) -> str:
    regions = result.regions.dropna(subset="p")
    regions = regions[regions["region_id"] > 0].sort_values(["p_corrected", "p"], kind="stable")
    return render(
        "comparison.html",
        title=title,
        result=result,
        totals=result.totals.to_dict("records"),
        clusters=result.clusters.head(_CLUSTER_ROWS).to_dict("records"),
        regions=regions.head(_REGION_ROWS).to_dict("records"),
        animals=result.animals.to_dict("records"),
        figures={
            name: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            for name, svg in figures.items()
        },
    )
