"""Sections through each cluster's peak, with t drawn over the anatomy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import reorient, reorient_volume, side_labels
from plaquemap.statistics.cohort import Cohort
from plaquemap.statistics.results import Comparison, ContrastMaps

_VIEWS = ((0, 1, 2), (1, 0, 2), (2, 1, 0))  # The axis that is cut, then those down and across.
_ROW_INCHES = 2.4
_LEAST_LIMIT = 3.0
"""Of the colour scale, so that noise stays pale."""


@dataclass(frozen=True)
class _Scene:
    """In the atlas's orientation, if the maps have one."""

    grid: Grid
    grey: np.ndarray
    white: float
    t: np.ndarray
    inside: np.ndarray
    peak: np.ndarray
    has_sides: bool


def draw_sections(
    result: Comparison,
    clusters: pd.DataFrame | None,
    cohort: Cohort,
    anatomy: np.ndarray | None,
    orientation: str | None,
) -> Figure:
    """A row for each cluster. With none, one row shows the strongest t."""
    grey = np.asarray(sum(each.load for each in cohort.burdens) if anatomy is None else anatomy)
    rows = _rows(result, clusters)
    scenes = [_scene(cohort.grid, grey, maps, inside, orientation) for _, maps, inside in rows]
    limit = max(np.percentile(np.append(abs(s.t[s.inside]), 0), 99) for s in scenes)
    grid = scenes[0].grid
    views = [view for view in _VIEWS if 1 not in np.take(grid.shape, view[1:])] or _VIEWS[:1]
    widths = [grid.extent_um[across] / grid.extent_um[down] for _, down, across in views]
    figure = Figure((min(9, 1.4 + 1.8 * sum(widths)), _ROW_INCHES * len(rows) + 0.2))
    parts = figure.subfigures(len(rows), squeeze=False).flat
    for part, scene, (title, maps, _) in zip(parts, scenes, rows, strict=True):
        panels = part.subplots(1, len(views), squeeze=False, width_ratios=widths)[0]
        for axes, view in zip(panels, views, strict=True):
            image = _section(axes, scene, view, max(limit, _LEAST_LIMIT))
        name = "".join(filter(str.isprintable, maps.name))[:80]
        part.suptitle(f"{title}\n{name}", x=0.01, ha="left", fontsize=9)
        part.colorbar(image, ax=panels, label="t", shrink=0.85, pad=0.02)
    return figure


def _rows(
    result: Comparison, clusters: pd.DataFrame | None
) -> list[tuple[str, ContrastMaps, np.ndarray]]:
    """Each one's title, its contrast, and the voxels to colour."""
    if clusters is None:
        maps = max(result.contrasts, key=lambda maps: abs(maps.t).max())
        return [("No significant cluster: uncorrected |t| > 2", maps, abs(maps.t) > 2)]
    by_name = {maps.name: maps for maps in result.contrasts}
    return [
        (f"Cluster {number}: {direction}", by_name[name], by_name[name].clusters == number)
        for number, direction, name in clusters[["cluster", "direction", "contrast"]].to_numpy()
    ]


def _scene(
    grid: Grid, grey: np.ndarray, maps: ContrastMaps, inside: np.ndarray, orientation: str | None
) -> _Scene:
    arrays = [grey, maps.t, inside]
    if orientation:
        grid = reorient_volume(Volume(grey, grid, orientation), ATLAS_ORIENTATION)[0].grid
        arrays = [reorient(array, orientation, ATLAS_ORIENTATION) for array in arrays]
    grey, t, inside = arrays
    strength = abs(t) * inside if inside.any() else abs(t)
    peak = np.array(np.unravel_index(strength.argmax(), t.shape))
    white = float(np.percentile(grey, 99.5) or grey.max() or 1)
    return _Scene(grid, grey, white, t, inside, peak, orientation is not None)


def _section(axes: Axes, scene: _Scene, view: tuple[int, int, int], limit: float) -> AxesImage:
    cut, down, across = view
    grey, t, inside = (
        a.transpose(view)[scene.peak[cut]] for a in (scene.grey, scene.t, scene.inside)
    )
    height, width = (scene.grid.extent_um[axis] / 1000 for axis in (down, across))
    extent = (0, width, height, 0)
    axes.imshow(grey, "gray", vmin=0, vmax=1.25 * scene.white, extent=extent, interpolation="none")
    shown = np.ma.masked_where(~inside, t)
    image = axes.imshow(
        shown, "coolwarm", vmin=-limit, vmax=limit, extent=extent, interpolation="none"
    )
    bar_mm = 10 ** np.floor(np.log10(width / 2.5))
    axes.plot(
        [0, bar_mm], [1.04 * height] * 2, color="black", lw=2, solid_capstyle="butt", clip_on=False
    )
    axes.text(bar_mm + 0.02 * width, 1.04 * height, f"{bar_mm:g} mm", va="center", fontsize=7)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    if scene.has_sides:
        letters = (*side_labels(ATLAS_ORIENTATION, down), *side_labels(ATLAS_ORIENTATION, across))
        for letter, place in zip(
            letters, [(0.5, 0.95), (0.5, 0.04), (0.04, 0.5), (0.96, 0.5)], strict=True
        ):
            axes.text(
                *place, letter, transform=axes.transAxes, color="#ffd75e", ha="center", va="center"
            )
    else:
        axes.set_title(f"across {'zyx'[cut]}", fontsize=7)
    return image
