"""The checks at the top of a report. They point to what is worth a look, and change no result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from plaquemap.core.quantities import OUTSIDE
from plaquemap.report.regions import Region, Row
from plaquemap.report.rendering import number

if TYPE_CHECKING:
    from plaquemap.registration.quality import Quality

_ENOUGH_OBJECTS = 100
"""With fewer, shares and ratios are mostly chance."""
_NARROW_AGREEMENT, _MOST_OUTSIDE, _MOST_STRETCH = 1.5, 0.05, 1.25
_LEAST_COVERAGE, _MOST_ASYMMETRY, _MOST_FALL = 0.8, 3.0, 4.0
_MOST_IN_VESSELS, _MOST_IN_ONE, _MOST_CLIPPED = 0.2, 0.2, 0.05
_MOST_LOAD_PERCENT, _MOST_BATCH_FACTOR = 30.0, 2.0


@dataclass(frozen=True)
class Check:
    topic: str
    finding: str
    concern: bool
    advice: str = ""
    """Shown only if it is a concern."""
    anchor: str = ""
    """The part of the page with the evidence."""


def of_marker(checks: Iterator[Check], name: str, markers: list[str]) -> list[Check]:
    """The same checks, naming their marker and leading to its part of the page."""
    suffix, place = f": {name}" if markers[1:] else "", markers.index(name)
    return [replace(c, topic=c.topic + suffix, anchor=f"{c.anchor}-{place}") for c in checks]


def check_registration(quality: Quality) -> Check:
    """A fit that failed gives no report, so this tells a narrow pass from a clear one."""
    narrow = (
        quality.agreement < _NARROW_AGREEMENT * quality.agreement_needed
        or quality.tissue_outside > _MOST_OUTSIDE
        or quality.stretch > _MOST_STRETCH
    )
    z, y, x = quality.scale
    return Check(
        "Registration",
        f"The anatomy's agreement with the atlas is {quality.agreement:.2f} "
        f"({quality.agreement_needed} is needed), and {quality.tissue_outside:.0%} of the tissue "
        f"lies clear of it. Along z, y and x the sample is {z:.2f}, {y:.2f} and {x:.2f} times "
        "as long.",
        narrow,
        "That is a narrow pass. Check the voxel size, and that the borders follow the anatomy.",
        "registration",
    )


def check_regions(tree: list[Region]) -> Iterator[Check]:
    root = tree[0]
    left, right = (side["coverage"] for side in (root.left, root.right))
    yield Check(
        "Coverage",
        f"Imaged: {_percent(left)} of the atlas's left side and {_percent(right)} of its right.",
        bool(root.both["coverage"] < _LEAST_COVERAGE),
        "Counts and volumes are of that part only. Compare loads and densities.",
        "regions",
    )
    if not _enough(root.both):
        return
    tops = {r.both["region_id"]: r.both["object_volume_mm3"] for r in tree if r.level == 0}
    volumes = pd.Series(tops, dtype=float).fillna(0)
    outside = volumes[OUTSIDE.id] / volumes.sum()
    yield Check(
        "Outside the atlas",
        f"{outside:.1%} of the deposit lies in no region.",
        outside > _MOST_OUTSIDE,
        "Look for stain on the surface or in the meninges, and at the atlas's outline.",
        "detections",
    )
    if min(left, right) > root.both["coverage"] / 2:
        loads = root.left["load_percent"], root.right["load_percent"]
        yield Check(
            "Sides",
            f"The load is {number(loads[0])}% on the left and {number(loads[1])}% on the right.",
            max(loads) > _MOST_ASYMMETRY * min(loads),
            "Unless one side was treated, look for uneven staining or lighting.",
            "regions",
        )


def check_totals(whole: Row, noun: str) -> Iterator[Check]:
    if pd.isna(whole["load_percent"]):
        advice = "If the image is tissue from edge to edge, give --tissue all."
        yield Check("Tissue", "No tissue was measured.", True, advice, "detections")
    elif whole["count"] == 0:
        advice = "That is right for a control. Otherwise check the stain and the voxel size."
        yield Check("Detections", f"No {noun} were found.", True, advice, "detections")
    elif whole["load_percent"] > _MOST_LOAD_PERCENT:
        finding = f"{number(whole['load_percent'])}% of the tissue is marked."
        advice = "See that it is deposit, and not background stain."
        yield Check("Load", finding, True, advice, "detections")


def check_objects(objects: pd.DataFrame) -> Iterator[Check]:
    if len(objects) < _ENOUGH_OBJECTS:
        return
    volumes, peaks = objects["volume_um3"].to_numpy(), objects["max_intensity"].to_numpy()
    in_vessels = volumes.sum(where=objects["vessel_shaped"].to_numpy(bool)) / volumes.sum()
    in_one, clipped = volumes.max() / volumes.sum(), (peaks == peaks.max()).mean()
    yield Check(
        "Shapes",
        f"Vessel-shaped objects hold {in_vessels:.1%} of the deposit, and the largest object "
        f"{in_one:.1%}.",
        in_vessels > _MOST_IN_VESSELS or in_one > _MOST_IN_ONE,
        "Vessels, bubbles or a stained surface may be counted as deposit.",
        "detections",
    )
    if clipped > _MOST_CLIPPED:
        finding = f"{clipped:.0%} of the objects reach the same highest intensity."
        advice = "The camera seems saturated, which can make bright objects look larger."
        yield Check("Saturation", finding, True, advice, "detections")


def check_depth(depth: pd.DataFrame) -> Iterator[Check]:
    layers = depth.dropna(subset=["depth_from_um", "count"])
    tissue = layers["tissue_volume_mm3"]
    deep = tissue.cumsum() - tissue / 2 > tissue.sum() / 2
    if layers["count"].sum() < _ENOUGH_OBJECTS or deep.nunique() < 2:
        return
    outer, inner = (
        100 * layers["object_volume_mm3"].groupby(deep).sum() / tissue.groupby(deep).sum()
    )
    yield Check(
        "Depth",
        f"The load is {number(outer)}% in the outer {layers['depth_from_um'][deep].min():,g} µm "
        f"and {number(inner)}% below.",
        outer > _MOST_FALL * inner,
        "That can be anatomy, or a stain that did not get in. Compare with other animals.",
        "depth",
    )


def check_sections(sections: pd.DataFrame) -> Iterator[Check]:
    odd = (sections["concern"] != "").sum()
    if odd or len(sections) > 1:
        finding = f"Standing out in placement, tissue or load: {odd:,} of {len(sections):,}."
        yield Check("Sections", finding, odd > 0, anchor="sections" if odd else "")


def check_batches(batches: pd.DataFrame) -> Check:
    low, high = batches["factor"].min(), batches["factor"].max()
    added = 100 * batches["increase"].abs().max()
    return Check(
        "Batches",
        f"Loads were shifted by up to {number(added)} points to even out the staining."
        if added
        else f"Loads were multiplied by {low:.2f} to {high:.2f} to even out the staining.",
        max(high, 1 / low) > _MOST_BATCH_FACTOR,
        "So large a correction also enlarges noise. Compare the loads before and after it.",
        "batches",
    )


def _enough(row: Row) -> bool:
    return bool(pd.notna(row["count"]) and row["count"] >= _ENOUGH_OBJECTS)


def _percent(share: float) -> str:
    return f"{share:.0%}" if pd.notna(share) else "none"
