"""`plaquemap pick`: blocks to label, with the current model's boxes to start from."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from plaquemap.api.run import run
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Shape, Vector, triple
from plaquemap.core.labelled import boxes_of
from plaquemap.core.places import PlaceLike
from plaquemap.core.settings import Settings
from plaquemap.formats.finished_run import choose_marker
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader
from plaquemap.formats.images.thumbnail import read_thumbnail
from plaquemap.formats.labelled import fiji, napari, qupath
from plaquemap.formats.labelled.box_table import BOXES, write_boxes
from plaquemap.formats.labelled.files import IMAGES, LABELS, block_name, refuse_large
from plaquemap.formats.labelled.runs import read_run_labels
from plaquemap.formats.results import write_csv
from plaquemap.formats.sample import describe_sample, load_settings
from plaquemap.formats.spaces import write_ome_tiff
from plaquemap.segmentation.tissue import find_tissue
from plaquemap.segmentation.variety import appearance, candidate_blocks, most_varied
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import WORK, claim_folder

_EDITORS = {"napari": (napari, ".csv"), "fiji": (fiji, ".zip"), "qupath": (qupath, ".geojson")}
_ORIGINS = "origins.csv"
_SIDE_UM, _SIDE_VOXELS = 400.0, (32, 128)
_MOST_BLOCKS, _CANDIDATES_PER_BLOCK, _SAMPLED_PLANES = 200, 8, 8


@dataclass(frozen=True)
class PickResult:
    out: Path
    boxes: dict[str, np.ndarray]
    """By block."""

    def summary(self) -> str:
        return (
            f"Picked {len(self.boxes)} blocks, in which the model marked "
            f"{sum(map(len, self.boxes.values()))} objects. Correct its boxes and add what it "
            f"missed, then give `plaquemap train {self.out} --out MODEL`."
        )


def pick(
    input: PlaceLike,
    out: str | os.PathLike[str],
    *,
    count: int = 8,
    size: Shape | None = None,
    editor: str = "napari",
    model: str | os.PathLike[str] | None = None,
    voxel_size: Vector | None = None,
    channel: int | None = None,
    marker: str | None = None,
    seed: int = 0,
    progress: bool = False,
) -> PickResult:
    """Cut `count` varied blocks of `size` voxels from a brain, and pre-fill their labels.

    `editor` is napari, fiji, qupath or csv. `out` becomes a folder that `train` reads.
    """
    out, editor = Path(out).expanduser(), editor.lower()
    if editor not in (*_EDITORS, "csv"):
        raise InputError(f"--editor cannot be {editor!r:.40}. Give napari, fiji, qupath or csv.")
    if not 1 <= count <= _MOST_BLOCKS or seed < 0:
        raise InputError(f"Give a --count from 1 to {_MOST_BLOCKS}, and a --seed of 0 or more.")
    settings = load_settings(input, model=model, voxel_size=voxel_size, channel=channel)
    markers = describe_sample(settings.model_copy(update={"atlas": None})).markers
    chosen = markers[choose_marker(list(markers), marker)]
    size = _size(size, chosen.grid, out)
    refuse_inputs_inside(out, chosen.path)
    with claim_folder(out, "pick"), tempfile.TemporaryDirectory(dir=out / WORK) as scratch:
        if any((out / name).exists() for name in (IMAGES, LABELS, BOXES)):
            raise InputError(f"{out} has blocks, which you may have labelled. Give another --out.")
        source, draft = open_image(chosen.path, chosen.index), Path(scratch)
        blocks = _choose(source, chosen.grid, size, count, seed)
        boxes = _cut(source, chosen.grid.voxel_um, blocks, settings, draft, progress)
        for name in _write_labels(draft, boxes, editor), _ORIGINS, IMAGES:
            (draft / name).replace(out / name)
    return PickResult(out, boxes)


def _size(given: Shape | None, grid: Grid, out: Path) -> Shape:
    if given and (len(given) != 3 or min(given) < 8):
        raise InputError("Give --size Z Y X in voxels, each 8 or more.")
    wanted = given or np.rint(np.divide(_SIDE_UM, grid.voxel_um)).clip(*_SIDE_VOXELS)
    size = triple(int(min(n, most)) for n, most in zip(wanted, grid.shape, strict=True))
    refuse_large(out / IMAGES, size)
    return size


def _choose(source: Reader, grid: Grid, size: Shape, count: int, seed: int) -> dict[Box, float]:
    """Each block with its share of tissue, in the order in which the file is best read."""
    thumbnail = read_thumbnail(source)
    tissue = find_tissue(thumbnail, triple(np.divide(grid.extent_um, thumbnail.shape).tolist()))
    rng = np.random.default_rng(seed)
    shares = candidate_blocks(tissue, grid.shape, size, count * _CANDIDATES_PER_BLOCK, rng)
    boxes = sorted(shares, key=lambda box: box.start[source.slow_axis])
    features = [[*appearance(source.read(_middle(box))), shares[box] > 0.95] for box in boxes]
    return {boxes[n]: shares[boxes[n]] for n in sorted(most_varied(np.array(features), count))}


def _middle(box: Box) -> Box:
    first = box.start[0] + (box.shape[0] - _SAMPLED_PLANES) // 2
    return Box((first, *box.start[1:]), (first + _SAMPLED_PLANES, *box.stop[1:])).clipped(box)


def _cut(
    source: Reader,
    voxel_um: Vector,
    blocks: dict[Box, float],
    settings: Settings,
    draft: Path,
    progress: bool,
) -> dict[str, np.ndarray]:
    """Write the images and where they come from. Returns the model's boxes."""
    stem = re.sub(r"\W+", "-", block_name(source.path.name), flags=re.ASCII).strip("-") or "block"
    (draft / IMAGES).mkdir()
    boxes = {}
    for number, (box, tissue) in enumerate(tqdm(blocks.items(), disable=not progress), 1):
        name = f"{stem[:60]}_{number:02}"
        image, result = draft / IMAGES / f"{name}.tif", draft / name
        write_ome_tiff(image, source.read(box), voxel_um)
        outline = "all" if tissue == 1 else "find"
        run(image, result, voxel_size=voxel_um, workers=1, model=settings.model, tissue=outline)
        boxes[name] = boxes_of(read_run_labels(result).data)
    origins = pd.DataFrame([box.start for box in blocks], columns=["z", "y", "x"])
    origins.insert(0, "patch", list(boxes))
    write_csv(draft / _ORIGINS, origins.assign(source=str(source.path)))
    return boxes


def _write_labels(draft: Path, boxes: dict[str, np.ndarray], editor: str) -> str:
    """Returns the name of the file or folder."""
    if editor == "csv":
        write_boxes(draft / BOXES, boxes)
        return BOXES
    module, suffix = _EDITORS[editor]
    (draft / LABELS).mkdir()
    for name, found in boxes.items():
        module.write_shapes(draft / LABELS / f"{name}{suffix}", found)
    return LABELS
