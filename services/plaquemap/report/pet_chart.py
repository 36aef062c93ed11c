"""PET against histology, for each voxel and region."""

import io

import pandas as pd
from matplotlib.figure import Figure

from plaquemap.measurement.pet import Comparison


def pet_scatter(marker: str, comparison: Comparison, regions: pd.DataFrame | None) -> bytes:
    figure = Figure((5.5, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    histology, pet, weights = comparison.pairs()
    if len(weights):
        axes.hist2d(100 * histology, pet, 80, weights=weights, cmap="Blues", norm="log", cmin=0.5)
    if regions is not None:
        axes.plot(regions["blurred_load_percent"], regions["pet"], "o", c="#d95f02", ms=4)
    axes.set(xlabel=f"{marker} load at the PET's resolution (%)", ylabel="PET")
    axes.set_title("Voxels (blue)" + " and regions (orange)" * (regions is not None), size=10)
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()
