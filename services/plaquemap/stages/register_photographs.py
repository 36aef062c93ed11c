"""Preparing what sections are registered to: the blockface volume and the MRI."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Volume
from plaquemap.core.messages import SeriesTask
from plaquemap.core.scan import Scan
from plaquemap.formats.blockface import kept, outputs
from plaquemap.formats.blockface.photographs import read_photograph
from plaquemap.formats.blockface.scans import read_labels, read_scan
from plaquemap.formats.results import write_map, write_table
from plaquemap.formats.slides.surveys import ReportPart, write_report_part
from plaquemap.registration.blockface import outlines
from plaquemap.registration.blockface.mri import brain_mask, without_bias
from plaquemap.registration.blockface.stacking import find_moves, stack
from plaquemap.registration.slices import Picture
from plaquemap.report.blockface_pictures import outlined, sheet
from plaquemap.store.base import Store

_LEARNT_FROM = (0.5, 0.35, 0.65)
_SHOWN = 12


def learn_colours(task: SeriesTask, store: Store) -> None:
    keys, listed = task.job.settings.blockface, task.job.series.photographs
    assert keys
    if keys.clicked_on:
        photograph = read_photograph(keys, keys.clicked_on)
        last = np.subtract(photograph.mask.shape, 1)
        tissue, background = (
            np.rint(photograph.plane.to_index(np.transpose(points) * keys.pixel_size).T)
            .astype(int)
            .clip(0, last)
            for points in (keys.tissue_points, keys.background_points)
        )
        palette = outlines.clicked_palette(photograph.image, tissue, background)
    else:
        names = (listed[int(share * len(listed))].name for share in _LEARNT_FROM)
        palette = outlines.guess_palette([read_photograph(keys, name).image for name in names])
    store.write_arrays(f"{task.folder}/palette.npz", palette._asdict())


def outline_photographs(task: SeriesTask, store: Store) -> None:
    keys = task.job.settings.blockface
    assert keys
    palette = outlines.Palette(**store.read_arrays(f"{task.folder}/palette.npz"))
    for listed in task.job.series.photographs[task.region.slices[0]]:
        photograph = read_photograph(keys, listed.name)
        mask = outlines.find_brain(photograph.image, palette)
        kept.keep_photograph(store, task.folder, listed.name, replace(photograph, mask=mask))


def stack_photographs(task: SeriesTask, store: Store) -> None:
    series = task.job.series
    names = [photograph.name for photograph in series.photographs]
    positions = [photograph.position_um for photograph in series.photographs]

    @functools.lru_cache(2)
    def read(index: int) -> Picture:
        return kept.kept_photograph(store, task.folder, names[index])

    moves = find_moves(read, len(names))
    block, mask = stack(read, moves, positions)
    kept.keep_block(store, task.folder, block, mask, moves)
    for key, data in (outputs.BLOCK, block.data), (outputs.BLOCK_MASK, mask):
        write_map(store, key, Volume(data, block.grid, series.orientation))
    table = _move_table(names, positions, moves)
    write_table(store, outputs.MOVES, table)
    moved = table["photograph"][table["camera_moved"]].tolist()
    shown = np.unique(np.linspace(0, len(names) - 1, _SHOWN).round().astype(int))
    part = ReportPart(
        title="Blockface photographs",
        text=f"The brain (blue) in some of the {len(names):,} photographs. The camera moved "
        + (f"{len(moved)} times, before {', '.join(moved[:20])}." if moved else "at no time."),
        pngs=[sheet(outlined(names[index], read(index)) for index in shown)],
    )
    write_report_part(store, task.folder, part)


def prepare_mri(task: SeriesTask, store: Store) -> None:
    keys = task.job.settings.mri
    assert keys
    scan = read_scan(keys.image)
    even = without_bias(scan.volume)
    brain = read_labels(keys.mask, scan, binary=True) > 0 if keys.mask else brain_mask(even)
    kept.keep_scan(store, task.folder, Scan(even.data, scan.affine_mm), brain=brain)
    for key, data in (outputs.MRI, even.data), (outputs.MRI_MASK, brain):
        write_map(store, key, replace(even, data=data), scan.affine_mm)


def _move_table(names: list[str], positions: list[float], moves: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "photograph": names,
            "position_um": positions,
            "camera_moved": np.diff(moves, axis=0, prepend=moves[:1]).any(axis=(1, 2)),
            "shift_y_um": moves[:, 0, 2],
            "shift_x_um": moves[:, 1, 2],
            "rotation_degrees": np.degrees(np.arctan2(moves[:, 1, 0], moves[:, 0, 0])),
            "scale": np.sqrt(np.linalg.det(moves)),
        }
    )
