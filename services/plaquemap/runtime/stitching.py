"""The work of `plaquemap stitch` on one section, in tasks that are kept when it is stopped."""

import functools
import hashlib
import json
import math
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict
from tqdm import tqdm

from plaquemap.core.acquisition import Acquisition, Section
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Shape
from plaquemap.core.resampling import stream_resampled
from plaquemap.core.sharding import cut_shards
from plaquemap.core.source import ImageSource
from plaquemap.formats import layout
from plaquemap.formats.layout import POSITIONS, SEAMS
from plaquemap.formats.pyramid import Pyramid, create_image
from plaquemap.formats.results import write_csv
from plaquemap.formats.tiles import open_tiles, tables
from plaquemap.formats.tiles.sources import confirm_unchanged
from plaquemap.stitching.flat_field import measure_flat_field
from plaquemap.stitching.mosaic import Mosaic
from plaquemap.stitching.pairs import measure_channels, neighbours
from plaquemap.stitching.solving import Solution, solve
from plaquemap.stitching.stripes import Direction
from plaquemap.store.base import Store
from plaquemap.store.ownership import WORK

_ALGORITHM = 1
TASKS, _GROUP = f"{WORK}/stitch", f"{layout.IMAGE}/zarr.json"
_PAIRS_PER_TASK, _PAIRS_PER_FLAT_TASK = 16, 512
_FLAT_SHARD = (1, 2048, 2048)


class StitchJob(BaseModel):
    model_config = ConfigDict(frozen=True)

    acquisition: Acquisition
    """Of one section."""
    flat_field: bool
    destripe: Direction | None
    algorithm: int = _ALGORITHM

    @property
    def section(self) -> Section:
        return self.acquisition.sections[0]


@dataclass(frozen=True)
class _Work:
    """What a worker is sent. It reads the job, which can be large, from the store once."""

    store: Store
    key: str

    def name(self, part: str) -> str:
        return f"{TASKS}/{self.key}/{part}"


def stitch_section(job: StitchJob, store: Store, pool: Executor, progress: bool) -> Solution:
    """positions.csv is written last, and the image cannot be opened before it is whole."""
    work = _prepare(job, store)

    def run(title: str, function: Callable[..., None], parts: Sequence[tuple[Any, ...]]) -> None:
        left = [part for part in parts if not store.has(work.name(part[0]))]
        with tqdm(desc=title, total=len(left), disable=not (progress and left)) as bar:
            for first in range(0, len(left), 64):
                for future in [pool.submit(function, work, *p) for p in left[first : first + 64]]:
                    future.result()
                    bar.update()

    pairs = neighbours(job.section.stage_px, job.section.shapes)
    size = _PAIRS_PER_FLAT_TASK if job.section.tiles[0].shape[0] == 1 else _PAIRS_PER_TASK
    batches = [(f"pairs-{k}", pairs[k : k + size]) for k in range(0, len(pairs), size)]
    run("Seams", _measure, batches)
    run("Positions", _solve, [("solution", pairs, [name for name, _ in batches])])
    channels = range(len(job.acquisition.channels))
    run("Shading", _shade, [(f"shading-{c}", c) for c in channels if job.flat_field])
    mosaic = _mosaic(work, 0)
    if not store.has(work.name("group")):
        _lay_out(work, job, mosaic)
    boxes = Box.of(mosaic.shape).split(_reading_shape(mosaic))
    run("Fusion", _fuse, [(f"box-{box.name}", box) for box in boxes])
    run("Pyramid", _finish, [(f"pyramid-{c}", c) for c in channels])
    return _publish(work, job, mosaic)


def forget(store: Store) -> None:
    """Remove an earlier result, beginning with what marks it as whole."""
    for key in POSITIONS, SEAMS, _GROUP, TASKS, layout.IMAGE:
        store.delete(key)


def _prepare(job: StitchJob, store: Store) -> _Work:
    text = job.model_dump_json().encode()
    work = _Work(store, hashlib.sha256(text).hexdigest()[:32])
    deleted = store.has(work.name("group")) and not store.has(f"{layout.IMAGE}/0/zarr.json")
    if deleted or not store.has(work.name("job")):
        forget(store)
        store.write(work.name("job"), text)
    return work


@functools.lru_cache(maxsize=1)
def _opened(work: _Work) -> tuple[StitchJob, list[list[ImageSource]]]:
    job = StitchJob.model_validate_json(work.store.read(work.name("job")))
    channels = range(len(job.acquisition.channels))
    return job, [open_tiles(job.acquisition, job.section, channel) for channel in channels]


def _measure(work: _Work, name: str, pairs: np.ndarray) -> None:
    job, tiles = _opened(work)
    channels, stage = [tiles[c] for c in job.acquisition.matching_order], job.section.stage_px
    matches = [measure_channels(channels, i, j, stage[j] - stage[i]) for i, j in pairs]
    work.store.write_arrays(work.name(name), {"matches": matches})


def _solve(work: _Work, name: str, pairs: np.ndarray, batches: list[str]) -> None:
    matches = [m for batch in batches for m in work.store.read_arrays(work.name(batch))["matches"]]
    solution = solve(_opened(work)[0].section.stage_px, pairs, np.array(matches))
    work.store.write_arrays(work.name(name), solution._asdict())


def _solution(work: _Work) -> Solution:
    return Solution(**work.store.read_arrays(work.name("solution")))


def _shade(work: _Work, name: str, channel: int) -> None:
    flat_field = measure_flat_field(_opened(work)[1][channel], _solution(work))
    work.store.write_arrays(work.name(name), {"flat_field": flat_field})


def _mosaic(work: _Work, channel: int) -> Mosaic:
    job, tiles = _opened(work)
    shading = work.store.read_arrays(work.name(f"shading-{channel}")) if job.flat_field else {}
    return Mosaic(
        tiles[channel],
        _solution(work).positions,
        shading.get("flat_field"),
        job.destripe,
        padded=job.section.oblique,
        fill=job.acquisition.fill,
    )


def _grid(job: StitchJob, mosaic: Mosaic) -> Grid:
    return Grid(mosaic.shape, job.acquisition.voxel_um or (1.0, 1.0, 1.0))


def _shard(mosaic: Mosaic) -> Shape:
    return _FLAT_SHARD if mosaic.shape[0] == 1 else layout.SHARD


def _reading_shape(mosaic: Mosaic) -> Shape:
    """Wide, since a TIFF is read in whole rows, and high if it is read in whole planes."""
    depth, height, _ = _shard(mosaic)
    side = 4096 if depth == 1 else 2048
    return depth, side if depth == 1 or mosaic.read_unit[1] > height // 2 else height, side


def _lay_out(work: _Work, job: StitchJob, mosaic: Mosaic) -> None:
    store, acquisition = work.store, job.acquisition
    grid = _grid(job, mosaic)
    needed = math.prod(grid.shape) * len(acquisition.channels) * mosaic.dtype.itemsize / 2
    if needed > (free := shutil.disk_usage(str(store.root)).free):
        raise InputError(
            f"The stitched image needs over {needed / 1e9:,.1f} GB, and {store.root} has "
            f"{free / 1e9:,.1f} GB free. Free some, or give the tiles to `plaquemap run`, which "
            "makes no full-size copy."
        )
    create_image(store, layout.IMAGE, grid, acquisition.dtype, acquisition.channels, _shard(mosaic))
    group = json.loads(store.read(_GROUP))
    store.delete(_GROUP)
    if acquisition.voxel_um is None:
        for axis in group["attributes"]["ome"]["multiscales"][0]["axes"]:
            axis.pop("unit", None)
    store.write(work.name("group"), json.dumps(group, indent=1).encode())


def _pyramid(work: _Work, channel: int) -> Pyramid:
    several = len(_opened(work)[0].acquisition.channels) > 1
    return Pyramid(work.store, layout.IMAGE, channel if several else None)


def _fuse(work: _Work, name: str, box: Box) -> None:
    job, tiles = _opened(work)
    for channel in range(len(tiles)):
        mosaic, pyramid = _mosaic(work, channel), _pyramid(work, channel)
        planes = stream_resampled(mosaic, _grid(job, mosaic), _grid(job, mosaic), box)
        spill = work.store.temporary_file
        for shard, voxels in cut_shards(planes, 0, box, _shard(mosaic), mosaic.dtype, spill):
            pyramid.write_averaged(shard, voxels)
    work.store.write(work.name(name), b"")


def _finish(work: _Work, name: str, channel: int) -> None:
    _pyramid(work, channel).finish_averaged(_grid(_opened(work)[0], _mosaic(work, channel)))
    work.store.write(work.name(name), b"")


def _publish(work: _Work, job: StitchJob, mosaic: Mosaic) -> Solution:
    store, solution = work.store, _solution(work)
    _opened.cache_clear()
    confirm_unchanged(job.section)
    store.write(_GROUP, store.read(work.name("group")))
    with store.writing(SEAMS) as path:
        write_csv(path, tables.seam_table(job.section, solution))
    with store.writing(POSITIONS) as path:
        write_csv(path, tables.position_table(job.section, solution, mosaic.origin))
    return solution
