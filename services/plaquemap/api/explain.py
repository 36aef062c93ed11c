"""`plaquemap explain`: what a network looks at when it marks a deposit on a section."""

import io
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tifffile
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.labelled import labels_on
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.stain_model import StainCard
from plaquemap.formats.labelled.sections import parse_pixel_size, square_pixel_um
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.masks import check_mask, read_marked
from plaquemap.formats.slides.resampled import read_pixels
from plaquemap.report.explanation import draw_explanation
from plaquemap.segmentation.stains.segmenter import read_window
from plaquemap.store.base import Store
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder
from plaquemap.training.resuming import require

if TYPE_CHECKING:
    from plaquemap.training.stains.networks import SectionNetwork

PICTURE, FIGURES = "explanation.png", "explanation.json"
_SIDES = {"default": 256, "ihcnet": 204}

View = dict[str, np.ndarray]


@dataclass(frozen=True)
class Explanation:
    out: Path
    figures: dict[str, float | None]
    """Those of explanation.json."""

    def summary(self) -> str:
        lines = [f"Explained {self.figures['chosen_pixels']:,} pixels."]
        for part, where in ("covered", "Under the patch"), ("uncovered", "Beside it"):
            before, after = (self.figures[f"{part}_{when}"] for when in ("before", "after"))
            if before is not None:
                lines.append(f"{where}, their probability went from {before:.2f} to {after:.2f}.")
        return "\n".join([*lines, f"Look at {self.out / PICTURE}"])


def explain(
    image: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | Path = "default",
    voxel_size: Sequence[float] | None = None,
    at: Sequence[float] | None = None,
    pixels: str | os.PathLike[str] | None = None,
) -> Explanation:
    """Grad-CAM and the occlusion test, in one window of a slide. Needs the `train` extra.

    They are for the deposit nearest to `at`, (y, x) in µm, or for what the mask `pixels` marks.
    With neither, they are for the largest deposit in the window at the image's centre.
    """
    require("`explain`")
    from plaquemap.training.stains.introspection import probabilities
    from plaquemap.training.stains.learning import load_network

    image, out = Path(image).expanduser(), Path(out).expanduser()
    mask_file = None if pixels is None else Path(pixels).expanduser()
    refuse_inputs_inside(out, image, mask_file)
    card, network = load_stain_model(model).card, load_network(model)
    window, grid, chosen = _read(image, voxel_size, card, at, mask_file)
    marked = probabilities(network, window) * SCORE_STEPS + 0.5 >= card.threshold_at(
        grid.voxel_um[2]
    )
    if chosen is None:
        chosen = _one_deposit(marked, None if at is None else grid.to_index(np.r_[0, at])[1:])
    views, covered = _views(network, window, chosen, marked)
    figures = _figures(views, chosen, covered, grid)
    with claim_folder(out, "explain") as store:
        store.delete(FIGURES)
        _write_pictures(store, views, chosen, covered, grid)
        store.write(FIGURES, json.dumps(figures, indent=2).encode() + b"\n")
    return Explanation(out, figures)


def _read(
    image: Path,
    voxel_size: Sequence[float] | None,
    card: StainCard,
    at: Sequence[float] | None,
    mask_file: Path | None,
) -> tuple[np.ndarray, Grid, np.ndarray | None]:
    """The window at the model's pixel size, its place on the slide, and the mask within it."""
    slide, side = open_slide(image), _SIDES[card.method]
    own_um = square_pixel_um(slide, parse_pixel_size(voxel_size))
    raw = Grid((1, *slide.shape), (1.0, own_um, own_um))
    grid = raw.resampled((1.0, *(card.working_pixel_um(own_um),) * 2))
    extent_um, mask = np.array(raw.extent_um[1:]), None
    if mask_file:
        check_mask(mask_file, raw)
        mask = read_marked(mask_file)
    centre = grid.to_index(np.r_[0, _centre_um(extent_um, at, mask)])[1:]
    last = np.maximum(np.subtract(grid.shape[1:], side), 0)
    y, x = (np.rint(centre).astype(int) - side // 2).clip(0, last).tolist()

    def read(rows: slice, columns: slice) -> np.ndarray:
        box = Box((0, rows.start, columns.start), (1, rows.stop, columns.stop))
        return read_pixels(slide, raw, grid, box)

    window = read_window(read, grid.shape[1:], (y, x), side, 0)
    place = Grid((1, side, side), grid.voxel_um, triple(grid.to_um(np.array([0, y, x])).tolist()))
    return window, place, None if mask is None else _within(mask, extent_um, place, own_um)


def _centre_um(
    extent_um: np.ndarray, at: Sequence[float] | None, mask: np.ndarray | None
) -> np.ndarray:
    if at is not None:
        point = np.array(at, float)
        if point.shape != (2,) or not ((point >= 0) & (point <= extent_um)).all():
            raise InputError(
                f"--at must be Y X in µm, within the image's {extent_um[0]:g} × {extent_um[1]:g}."
            )
        return point
    if mask is None or not mask.any():
        return extent_um / 2
    places = np.argwhere(mask)
    central = places[abs(places - places.mean(axis=0)).sum(axis=1).argmin()]
    return (central + 0.5) * extent_um / mask.shape


def _within(mask: np.ndarray, extent_um: np.ndarray, window: Grid, own_um: float) -> np.ndarray:
    """The window's pixels that hold a marked one, or whose centre lies in one."""
    step_um, side = extent_um / mask.shape, window.shape[1]
    own = Grid(
        triple([1, *mask.shape]), triple([1.0, *step_um]), triple([0.0, *(step_um - own_um) / 2])
    )
    chosen = labels_on(mask[None], own, window)[0]
    places = np.rint(window.to_index(own.to_um(np.argwhere(mask[None]))))[:, 1:].astype(int)
    chosen[tuple(places[((places >= 0) & (places < side)).all(axis=1)].T)] = True
    if not chosen.any():
        raise InputError("The mask marks no pixel here. Mark some, or give --at beside them.")
    return chosen


def _one_deposit(marked: np.ndarray, near: np.ndarray | None) -> np.ndarray:
    if not marked.any():
        raise InputError(
            "The model marks nothing in this part of the image. Give --at Y X from objects.csv, "
            "or a mask as --pixels."
        )
    ids = ndimage.label(marked, np.ones((3, 3)))[0]
    if near is None:
        return ids == np.bincount(ids[marked]).argmax()
    return ids == ids[marked][((np.argwhere(marked) - near) ** 2).sum(axis=1).argmin()]


def _views(
    network: SectionNetwork, window: np.ndarray, chosen: np.ndarray, marked: np.ndarray
) -> tuple[dict[str, View], np.ndarray]:
    """The window as it is and half covered, and where it was covered."""
    from plaquemap.training.stains.introspection import cover_half, grad_cam, probabilities

    occluded, covered = cover_half(window, chosen, marked)
    views = {
        name: {
            "image": image,
            "probability": probabilities(network, image),
            "grad_cam_deposit": grad_cam(network, image, chosen, True),
            "grad_cam_background": grad_cam(network, image, ~marked & ~chosen, False),
        }
        for name, image in {"original": window, "occluded": occluded}.items()
    }
    return views, covered


def _figures(
    views: dict[str, View], chosen: np.ndarray, covered: np.ndarray, grid: Grid
) -> dict[str, float | None]:
    figures: dict[str, float | None] = {
        "y_um": grid.origin_um[1],
        "x_um": grid.origin_um[2],
        "pixel_um": grid.voxel_um[2],
        "chosen_pixels": int(chosen.sum()),
    }
    for part, where in {"covered": chosen & covered, "uncovered": chosen & ~covered}.items():
        for when, view in zip(("before", "after"), views.values(), strict=True):
            values = view["probability"][where]
            figures[f"{part}_{when}"] = round(float(values.mean()), 4) if len(values) else None
    return figures


def _write_pictures(
    store: Store, views: dict[str, View], chosen: np.ndarray, covered: np.ndarray, grid: Grid
) -> None:
    top, left = grid.to_um(np.full(3, -0.5))[1:]
    extent_um = left, left + grid.extent_um[2], top + grid.extent_um[1], top
    store.write(PICTURE, draw_explanation(views, [chosen, covered], extent_um))
    for name, view in views.items():
        for kind, plane in view.items():
            tifffile.imwrite(content := io.BytesIO(), plane)
            store.write(f"{name}/{kind}.tif", content.getvalue())
