"""A comparison's figures as SVG, with text that a drawing program can edit."""

import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plaquemap.report.cluster_sections import draw_sections
from plaquemap.statistics.cohort import Cohort
from plaquemap.statistics.results import Comparison

FIGURES = ("load", "clusters", "cluster_animals", "bootstrap")
_SHOWN_CLUSTERS = 6
_COLOURS = ("#5a646e", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "plaquemap",  # The same result is the same file.
    "text.parse_math": False,  # A group may be named with $.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
_MEASURES = {"load_percent": "Load, %", "count": "Plaques", "mean_size": "Mean size, µm{}"}
_LONGEST_NAME = 18


def draw_figures(
    result: Comparison, cohort: Cohort, anatomy: np.ndarray | None, orientation: str | None
) -> dict[str, bytes]:
    """By name. Those with nothing to show are left out."""
    shown = _largest(result.clusters) if len(result.clusters) else None
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()  # Not the user's own matplotlibrc.
        mpl.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph")  # The viewer's fonts draw the text, not ours.
        figures = {
            "load": _load(result.animals),
            "clusters": draw_sections(result, shown, cohort, anatomy, orientation),
        }
        if shown is not None:
            figures["cluster_animals"] = _in_clusters(result, shown, 1 in cohort.grid.shape)
        if len(result.bootstrap):
            figures["bootstrap"] = _bootstrap(result.bootstrap, result.kernel_um)
        return {name: _svg(figure) for name, figure in figures.items()}


def _largest(clusters: pd.DataFrame) -> pd.DataFrame:
    return clusters.nlargest(_SHOWN_CLUSTERS, "voxels").sort_values("cluster")


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _load(animals: pd.DataFrame) -> Figure:
    groups = list(animals["group"].unique())
    figure = Figure((min(9, 2.4 + 0.9 * len(groups)), 3))
    axes = figure.subplots()
    x = _dots(axes, animals, "load_percent", groups)
    axes.set_ylabel("Whole-brain load, %")
    for n in np.flatnonzero(animals["outlier"]):
        name, load = animals[["animal", "load_percent"]].iloc[n]
        axes.annotate(_short(name), (x[n], load), (5, 0), textcoords="offset points", va="center")
    return figure


def _in_clusters(result: Comparison, clusters: pd.DataFrame, is_flat: bool) -> Figure:
    animals, groups = result.cluster_animals, list(result.animals["group"].unique())
    measures = [name for name in _MEASURES if animals[name].notna().any()]
    figure = Figure((2.9 * len(measures), 2.1 * len(clusters)))
    rows = figure.subplots(len(clusters), len(measures), squeeze=False)
    for row, number in zip(rows, clusters["cluster"], strict=True):
        row[0].set_title(f"Cluster {number}", loc="left")
        for axes, measure in zip(row, measures, strict=True):
            _dots(axes, animals[animals["cluster"] == number], measure, groups)
            axes.set_ylabel(_MEASURES[measure].format("²" if is_flat else "³"))
    return figure


def _dots(axes: Axes, animals: pd.DataFrame, measure: str, groups: list[str]) -> np.ndarray:
    """A dot for each animal, by group or against the predictor. Returns where each is in x."""
    values, x = animals[measure].to_numpy(float), animals["predictor"].to_numpy(float, copy=True)
    by_group, shown = np.isnan(x).all(), [g for g in groups if (animals["group"] == g).any()]
    for place, group in enumerate(shown):
        own, colour = (
            (animals["group"] == group).to_numpy(),
            _COLOURS[groups.index(group) % len(_COLOURS)],
        )
        if by_group:
            x[own] = place + np.linspace(-0.25, 0.25, own.sum() + 2)[1:-1]
            axes.hlines(animals[measure][own].mean(), place - 0.3, place + 0.3, colour, lw=1.5)
        axes.plot(x[own], values[own], "o", color=colour, markersize=4, clip_on=False)
    if by_group:
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(shown) > 3 else {}
        axes.set_xticks(range(len(shown)), [_short(group) for group in shown], **slant)
        axes.set_xlim(-0.6, len(shown) - 0.4)
        for pair in animals.groupby("animal").indices.values():
            axes.plot(x[pair], values[pair], color="#c3c9cf", lw=0.6, zorder=0)
    else:
        axes.set_xlabel("Predictor")
        axes.legend(axes.lines, [_short(group) for group in shown], frameon=False)
    axes.set_ylim(0, 1.08 * np.nanmax(values, initial=0) or 1)
    return x


def _bootstrap(curve: pd.DataFrame, kernel_um: float | None) -> Figure:
    figure = Figure((4.6, 2.8))
    axes = figure.subplots()
    axes.plot(curve["kernel_um"], curve["error"], "o-", color=_COLOURS[2], markersize=4)
    if kernel_um is not None:
        axes.axvline(kernel_um, color=_COLOURS[1], lw=1, label=f"used: {kernel_um:.0f} µm")
        axes.legend(frameon=False)
    axes.set(xlabel="Kernel σ, µm", ylabel="Bootstrap error")
    return figure


def _short(name: str) -> str:
    """XML cannot hold control characters."""
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
