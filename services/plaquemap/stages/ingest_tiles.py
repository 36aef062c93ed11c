"""Ingest of raw tiles: read each once, down to the working voxel size, and fuse a section."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from plaquemap.core.acquisition import Acquisition, Section, TileFile
from plaquemap.core.geometry import Box, Grid, Shape
from plaquemap.core.messages import Task
from plaquemap.core.resampling import stream_resampled
from plaquemap.core.sharding import cut_shards, reading_shape
from plaquemap.core.source import ImageSource
from plaquemap.formats import layout
from plaquemap.formats.assembly import (
    Assembled,
    StoredVolume,
    fused_prefix,
    read_reconstruction,
    write_assembled,
)
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.pyramid import create_volume
from plaquemap.formats.results import write_csv
from plaquemap.formats.tiles.sources import confirm_unchanged, open_tile
from plaquemap.formats.tiles.tables import position_table, seam_table
from plaquemap.formats.visor.slices import BY_TRANSFORM
from plaquemap.formats.visor.stack import UprightStack
from plaquemap.stitching.deskew import Deskewed, binned, blur_variance
from plaquemap.stitching.flat_field import measure_flat_field
from plaquemap.stitching.mosaic import Mosaic
from plaquemap.stitching.pairs import measure_channels, neighbours
from plaquemap.stitching.sharpening import LINEAR_VARIANCE, read_sharpened
from plaquemap.stitching.solving import Solution, solve
from plaquemap.store.base import Store

# Every task of a section needs the shapes of all its tiles.
_kept = functools.lru_cache(maxsize=4096)(StoredVolume)


def lay_out(task: Task, store: Store) -> None:
    acquisition, section = _section(task)
    for number, tile in enumerate(section.tiles):
        for channel, file in enumerate(tile.files):
            grid = _grids(task, file, _stored(file).shape)[1]
            create_volume(store, _prefix(task, number, channel), grid.shape, acquisition.dtype)


def shrink_tile(task: Task, store: Store) -> None:
    """An oblique stack stays oblique, so that no frame is read twice."""
    number, channel, _ = task.region.start
    file = _section(task)[1].tiles[number].files[channel]
    source, volume = _stored(file), StoredVolume(store, _prefix(task, number, channel))
    own, grid = _grids(task, file, source.shape)
    boxes = Box.of(grid.shape).split(reading_shape(source, own, grid, layout.SHARD))
    for box in _share(task, list(boxes)):
        planes = stream_resampled(source, own, grid, box)
        for shard, voxels in cut_shards(
            planes, source.slow_axis, box, layout.SHARD, volume.dtype, store.temporary_file
        ):
            volume.write_shard(shard, voxels)


def measure_seams(task: Task, store: Store) -> None:
    channels, stage = _tiles(task, store), _stage(task)
    pairs = _share(task, _pairs(task).tolist())
    matches = [measure_channels(channels, i, j, stage[j] - stage[i]) for i, j in pairs]
    store.write_arrays(task.part("seams"), {"matches": matches, "share": task.region.start[2]})


def place_tiles(task: Task, store: Store) -> None:
    """Channels share one solution, and each has its own flat field."""
    acquisition, section = _section(task)
    confirm_unchanged(section)
    parts = [store.read_arrays(key) for key in store.keys(f"{task.scratch}/seams")]
    parts.sort(key=lambda part: part["share"])
    matches = np.array([match for part in parts for match in part["matches"]])
    solution, channels = solve(_stage(task), _pairs(task), matches), _tiles(task, store)
    mosaic = Mosaic(channels[0], solution.positions)
    for channel in range(len(channels)):
        create_volume(store, fused_prefix(task.folder, channel), mosaic.shape, acquisition.dtype)
    flat_fields = [measure_flat_field(tiles, solution) for tiles in channels]
    extras = {"flat_fields": flat_fields, "origin": mosaic.origin}
    store.write_arrays(f"{task.folder}/solution.npz", solution._asdict() | extras)


def fuse(task: Task, store: Store) -> None:
    channel = task.region.start[1]
    placed = store.read_arrays(f"{task.folder}/solution.npz")
    mosaic = Mosaic(
        _tiles(task, store)[channel],
        placed["positions"],
        placed["flat_fields"][channel],
        task.job.settings.destripe,
        padded=_section(task)[1].oblique,
    )
    volume = StoredVolume(store, fused_prefix(task.folder, channel))
    for shard in _share(task, list(Box.of(mosaic.shape).split(layout.SHARD))):
        volume.write_shard(shard, read_sharpened(mosaic, shard, _blur(task)))


def sum_up(task: Task, store: Store) -> None:
    """Write the tables, and tell the planner what the sample has turned out to be."""
    acquisition, first = _section(task)
    positions, seams = (
        pd.concat(tables)
        for tables in zip(*(_tables(task, store, s) for s in acquisition.sections), strict=True)
    )
    tables = {layout.POSITIONS: positions, layout.SEAMS: seams}
    notes = _notes(acquisition, seams)
    if acquisition.thick:
        brain = read_reconstruction(store, task.folder)
        tables[layout.THICK_SECTIONS] = brain.table()
        cuts_um = brain.cuts_um + task.job.grid.origin_um[0]
        assembled = Assembled(shape=brain.grid.shape, notes=brain.notes() + notes, cuts_um=cuts_um)
    else:
        fused = fused_prefix(task.inputs[layout.section_role(first.number)], 0)
        assembled = Assembled(shape=StoredVolume(store, fused).shape, notes=notes)
    for key, table in tables.items():
        with store.writing(key) as path:
            write_csv(path, table)
    write_assembled(store, task.folder, assembled)


def _tables(task: Task, store: Store, section: Section) -> list[pd.DataFrame]:
    """In the tiles' own voxels, as `stitch` writes them."""
    placed = store.read_arrays(f"{task.inputs[layout.section_role(section.number)]}/solution.npz")
    solution, scale = Solution(*(placed[field] for field in Solution._fields)), _scale(task)
    solution = solution._replace(
        positions=solution.positions / scale, residual=solution.residual / scale[1]
    )
    tables = (
        position_table(section, solution, placed["origin"] / scale),
        seam_table(section, solution),
    )
    return [table.assign(section=section.number) for table in tables]


def _notes(acquisition: Acquisition, seams: pd.DataFrame) -> list[str]:
    notes = []
    weak = seams[seams["weak"]]
    if len(weak):
        names = weak["tile"] + " and " + weak["neighbour"]
        if acquisition.thick and not acquisition.sections[0].oblique:
            names += " of section " + weak["section"].astype(str)
        notes.append(
            f"{len(weak):,} of {len(seams):,} seams are weak, so the stage and the other seams "
            f"placed their tiles: {name_some(names.tolist(), 3)}. That is harmless where an "
            f"overlap holds no tissue. {layout.SEAMS} lists them all."
        )
    if acquisition.sections[0].oblique and acquisition.layout != BY_TRANSFORM:
        notes.append(
            f"No stored transform was used ({acquisition.layout}). If round plaques come out "
            "drawn along a diagonal in x and z, correct --sheet-angle; 135 leans the other way."
        )
    return notes


def _section(task: Task) -> tuple[Acquisition, Section]:
    acquisition = task.job.sample.acquisition
    assert acquisition
    return acquisition, acquisition.sections[0]


def _share[T](task: Task, work: Sequence[T]) -> Sequence[T]:
    """The planner does not open the tiles, so it only says among how many tasks to divide."""
    number = task.region.start[2]
    return work[len(work) * number // task.shares : len(work) * (number + 1) // task.shares]


def _stored(file: TileFile) -> ImageSource:
    reader = open_tile(file)
    return reader.frames if isinstance(reader, UprightStack) else reader


def _grids(task: Task, file: TileFile, shape: Shape) -> tuple[Grid, Grid]:
    """Of a tile as it is stored, and as it is kept."""
    if file.slant:
        return binned(shape, file.slant, task.job.grid.voxel_um)
    own = Grid(shape, task.job.sample.grid.voxel_um)
    return own, own.resampled(task.job.grid.voxel_um)


def _blur(task: Task) -> np.ndarray:
    """The variance that deskewing has added, and that warping a thick section will add."""
    acquisition, section = _section(task)
    variances, voxel_um = np.full(3, LINEAR_VARIANCE * acquisition.thick), task.job.grid.voxel_um
    if slant := section.tiles[0].files[0].slant:
        variances[2] += blur_variance(slant.binned(voxel_um), voxel_um[2])
    return variances


def _prefix(task: Task, number: int, channel: int) -> str:
    return f"{task.scratch}/tiles/{number}/{channel}"


def _tiles(task: Task, store: Store) -> list[list[ImageSource]]:
    """For each channel, upright and at the working voxel size."""
    acquisition, section = _section(task)

    def kept(number: int, channel: int) -> ImageSource:
        volume = _kept(store, _prefix(task, number, channel))
        slant, voxel_um = section.tiles[number].files[channel].slant, task.job.grid.voxel_um
        return Deskewed(volume, slant.binned(voxel_um), voxel_um[2]) if slant else volume

    numbers = range(len(section.tiles))
    return [[kept(n, channel) for n in numbers] for channel in range(len(acquisition.channels))]


def _scale(task: Task) -> np.ndarray:
    """Working voxels to a raw one."""
    return np.divide(task.job.sample.grid.voxel_um, task.job.grid.voxel_um)


def _stage(task: Task) -> np.ndarray:
    return _section(task)[1].stage_px * _scale(task)


def _pairs(task: Task) -> np.ndarray:
    section = _section(task)[1]
    return neighbours(section.stage_px, section.shapes)
