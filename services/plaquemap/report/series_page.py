"""report.html for stained sections. Its size does not grow with the series."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.formats.slides.surveys import ReportPart, SectionView
from plaquemap.report.charts import MIN_TISSUE_SHARE, top_regions
from plaquemap.report.page import render
from plaquemap.report.pictures import Crop, Picture, choose_examples, outline, png_uri

_SECTIONS_SHOWN, _SECTIONS_RANKED, _SECTIONS_CROPPED = 6, 8, 3
_CROP_SIDE_PIXELS = (48, 192)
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


def render_series_report(
    *,
    title: str,
    tables: Mapping[str, pd.DataFrame],
    parts: Sequence[ReportPart],
    notes: Sequence[str],
    facts: Mapping[str, str],
    content_of: Callable[[str], SlideContent],
) -> str:
    """`tables` are named like their files. `content_of` gets the names of a few sections."""
    sections = tables["sections"]
    ranked = sections.nsmallest(_SECTIONS_RANKED, "look_rank")
    if "doubt" not in ranked:
        ranked = ranked[ranked["concern"] != ""]
    return render(
        "series.html",
        title=title,
        facts=facts,
        notes=notes,
        summary=tables["summary"].to_dict("records"),
        batches=tables["batches"].to_dict("records") if "batches" in tables else [],
        ranked=[
            row | {"picture": _section(content_of(row["section"]).view, 320)}
            for row in ranked.to_dict("records")
        ],
        parts=[dict(part) | {"uris": list(map(png_uri, part.pngs))} for part in parts],
        markers=[_marker(name, tables, content_of) for name in tables["summary"]["marker"]],
        min_tissue_percent=100 * MIN_TISSUE_SHARE,
        colour_bar=_uri(_COLOURS(np.linspace(0, 1, 128)[None], bytes=True)[..., :3], 128),
    )


def _marker(
    name: str, tables: Mapping[str, pd.DataFrame], content_of: Callable[[str], SlideContent]
) -> dict[str, Any]:
    own = {key: table[table["marker"] == name] for key, table in tables.items()}
    rows = _spread_over(own["sections"].to_dict("records"), _SECTIONS_SHOWN)
    contents = [content_of(row["section"]) for row in rows]
    heats = [_heat(content.fraction) for content in contents]
    values = np.concatenate([heat[heat > 0] for heat in heats])
    top = float(np.percentile(values, _TOP_PERCENTILE)) if values.size else 1.0
    side = 1024 if len(rows) == 1 else 512
    shown = [
        row
        | {
            "picture": _section(c.view, side),
            "heat": _on(c.view, _COLOURS(heat / top, bytes=True)[..., :3], side),
        }
        for row, c, heat in zip(rows, contents, heats, strict=True)
    ]
    cropped = {row["section"]: content for row, content in zip(rows, contents, strict=True)}
    return {
        "name": name,
        "shown": shown,
        "top_percent": 100 * top,
        "loads": own["sections"][["section", "load_percent"]].to_dict("records"),
        "crops": _crops(dict(_spread_over(list(cropped.items()), _SECTIONS_CROPPED))),
        "regions": top_regions(own["regions"]) if "regions" in own else [],
    }


def _spread_over(items: list[Any], count: int) -> list[Any]:
    count = min(count, len(items))
    return [items[int((n + 0.5) * len(items) / count)] for n in range(count)]


def _heat(fraction: np.ndarray) -> np.ndarray:
    """In cells wide enough to show a burden rather than single deposits."""
    side = -(-max(fraction.shape) // _HEAT_SIDE)
    sums, counts = (
        np.asarray(Image.fromarray(values.astype(np.float32)).reduce(side))
        for values in (np.nan_to_num(fraction), np.isfinite(fraction))
    )
    return sums / np.where(counts > 0, counts, np.nan)


def _section(view: SectionView, side: int) -> Picture:
    """What was not measured is tinted blue."""
    tinted = (0.6 * view.rgb + 0.4 * np.array([86, 180, 233])).astype(np.uint8)
    return _on(view, np.where(view.measured[..., None], view.rgb, tinted), side)


def _on(view: SectionView, rgb: np.ndarray, side: int) -> Picture:
    height_um, width_um = np.multiply(view.tissue.shape, view.pixel_um).tolist()
    return Picture(_uri(rgb, side), view.pixel_um, width_um, height_um, (0, 255))


def _crops(contents: Mapping[str, SlideContent]) -> list[Crop]:
    tables = [content.read_profiles().assign(section=name) for name, content in contents.items()]
    profiles = pd.concat(tables, ignore_index=True)
    # Specks outnumber all else, so each profile stands for its area when some are drawn.
    profiles = profiles.sort_values("area_um2", kind="stable")
    ends = profiles["area_um2"].cumsum().to_numpy()
    drawn = np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], 400))) if len(ends) else []
    crops = []
    for row in choose_examples(profiles.iloc[drawn], "area_um2").to_dict("records"):
        content = contents[row["section"]]
        rgb, labels = content.read_crop(_box_around(row, content.grid))
        pixel_um, own = content.grid.voxel_um[1:], labels == row["label"]
        height_um, width_um = np.multiply(labels.shape, pixel_um).tolist()
        picture = Picture(_uri(rgb, max(rgb.shape)), pixel_um, width_um, height_um, (0, 255))
        crops.append(Crop(picture, outline(own), outline((labels > 0) & ~own), row))
    return crops


def _box_around(row: dict[str, Any], grid: Grid) -> Box:
    centre = np.rint(grid.to_index(np.array([0, row["y_um"], row["x_um"]]))).astype(int)
    side = int(np.clip(2 * row["length_um"] / grid.voxel_um[1], *_CROP_SIDE_PIXELS))
    shape = np.minimum(side, grid.shape)
    start = np.clip(centre - shape // 2, 0, grid.shape - shape)
    return Box(triple(start.tolist()), triple((start + shape).tolist()))


def _uri(rgb: np.ndarray, side: int) -> str:
    image, jpeg = Image.fromarray(np.ascontiguousarray(rgb)), io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.BOX)
    image.save(jpeg, "JPEG", quality=88, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
