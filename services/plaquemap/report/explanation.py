"""The picture that `explain` draws."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

_TITLES = {
    "probability": "Probability of deposit",
    "grad_cam_deposit": "Grad-CAM, chosen pixels",
    "grad_cam_background": "Grad-CAM, background",
}


def draw_explanation(
    views: Mapping[str, Mapping[str, np.ndarray]],
    outlines: Sequence[np.ndarray],
    extent_um: tuple[float, float, float, float],
) -> bytes:
    """A row of PNG panels for each view: its `image`, with its outline, and then its maps."""
    figure = Figure((13, 6.6), dpi=110, layout="constrained")
    rows = figure.subplots(len(views), 1 + len(_TITLES), sharex=True, sharey=True)
    for (name, view), outline, (first, *others) in zip(views.items(), outlines, rows, strict=True):
        first.imshow(view["image"], extent=extent_um)
        first.contour(outline, [0.5], colors="#009e73", extent=extent_um, origin="upper")
        first.set(title=name.capitalize(), ylabel="y, µm")
        for axes, (key, title) in zip(others, _TITLES.items(), strict=True):
            heat = axes.imshow(view[key], "inferno", vmin=0, vmax=1, extent=extent_um)
            axes.set_title(title)
    rows[-1, 0].set_xlabel("x, µm")
    figure.colorbar(heat, ax=rows, shrink=0.6)
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()
