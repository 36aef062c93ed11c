"""How well the user's check masks agree, and how well the histology agrees with PET."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plaquemap.core.blockface import CheckMask
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.messages import SeriesTask
from plaquemap.core.warping import pull_image
from plaquemap.formats import layout
from plaquemap.formats.blockface import kept, outputs
from plaquemap.formats.blockface.check_masks import Drawn, list_check_masks, read_check_mask
from plaquemap.formats.blockface.scans import read_labels, read_scan
from plaquemap.formats.registration_folder import read_alignment
from plaquemap.formats.results import write_map, write_table
from plaquemap.formats.slides.surveys import ReportPart, read_target, write_report_part
from plaquemap.measurement.pet import by_region, compare_with_pet, weighted_r
from plaquemap.registration.slices import Warp, pull
from plaquemap.registration.slices.picture import Plane
from plaquemap.report.pet_chart import pet_scatter
from plaquemap.store.base import Store

_COLUMNS = ["mask", "stage", "image", "dice", "mean_area_mm2"]
_POOR_DICE = 0.7


def check_masks(task: SeriesTask, store: Store) -> None:
    rows = [
        (name, *row)
        for name, keys in task.job.settings.check_masks.items()
        for row in _overlaps(task, store, keys)
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).dropna()
    write_table(store, outputs.CHECKS, table)
    summary: list[dict[str, Any]] = [
        {
            "mask": name,
            "stage": stage,
            "images": len(own),
            "pooled Dice": round(float(np.average(own["dice"], weights=own["mean_area_mm2"])), 3),
            "mean Dice": round(float(own["dice"].mean()), 3),
        }
        for (name, stage), own in table.groupby(["mask", "stage"], sort=False)
    ]
    lines = [f"Dice of {row['mask']}, {row['stage']}: {row['pooled Dice']}" for row in summary]
    poor = [
        line for line, row in zip(lines, summary, strict=True) if row["pooled Dice"] < _POOR_DICE
    ]
    part = ReportPart(
        title="Check masks",
        text="The masks take no part in any fit. Each is compared on the photographs.",
        table=summary,
        findings=lines,
        notes=[f"{line}, which is poor. Look at the registration." for line in poor],
    )
    write_report_part(store, task.folder, part)


def correlate_pet(task: SeriesTask, store: Store) -> None:
    keys, markers = task.job.settings.pet, task.job.series.markers
    pet, _ = kept.kept_scan(store, task.inputs["pet"])
    target = read_target(store, task.inputs["placing"])
    tissue = store.read_arrays(f"{task.inputs['aligned']}/{kept.TISSUE}")["share"]
    assert keys and target
    rows: list[dict[str, Any]] = []
    tables, pngs = [], []
    for marker in markers:
        load, coverage = (
            _read_map(store, key(marker, markers)) for key in (layout.load_key, layout.coverage_key)
        )
        both = compare_with_pet(pet.data, load, coverage, tissue, target.grid, keys.fwhm_mm)
        blurred = replace(pet.volume, data=both.histology)
        write_map(store, outputs.blurred_key(marker), blurred, pet.affine_mm)
        pairs, regions = {"voxel": both.pairs()}, None
        if target.atlas:
            regions = by_region(both, target.atlas)
            tables.append(regions.assign(marker=marker)[["marker", *regions]])
            known = regions.dropna()[["blurred_load_percent", "pet", "coverage"]]
            pairs["region"] = tuple(known.to_numpy().T)
        for unit, values in pairs.items():
            rows.append(
                {"marker": marker, "by": unit, "r": weighted_r(*values), "n": len(values[0])}
            )
        pngs.append(pet_scatter(marker, both, regions))
    write_table(store, outputs.PET_CORRELATION, pd.DataFrame(rows).assign(fwhm_mm=keys.fwhm_mm))
    if tables:
        write_table(store, outputs.PET_REGIONS, pd.concat(tables, ignore_index=True))
    write_report_part(store, task.folder, _pet_part(rows, pngs, keys.fwhm_mm))


def _pet_part(rows: list[dict[str, Any]], pngs: list[bytes], fwhm_mm: float) -> ReportPart:
    return ReportPart(
        title="Correlation with PET",
        text=f"Histology is blurred to {fwhm_mm:g} mm FWHM, and r is weighted by coverage. There "
        "is no p-value: this is one brain, and its voxels and regions are not independent.",
        pngs=pngs,
        table=[row | {"r": round(row["r"], 3) if np.isfinite(row["r"]) else None} for row in rows],
        findings=[f"{row['marker']} and PET, by {row['by']}: r = {row['r']:.2f}" for row in rows],
    )


def _read_map(store: Store, key: str) -> np.ndarray:
    with store.reading(key) as path:
        return read_scan(path).data


def _overlaps(task: SeriesTask, store: Store, keys: CheckMask) -> Iterator[tuple]:
    assert task.job.settings.blockface
    on_slides, on_photographs = list_check_masks(keys, task.job.series, task.job.settings.blockface)
    for slide in task.job.series.slides:
        warp = kept.kept_warp(store, task.inputs[f"fit/{slide.name}"])
        if warp and slide.name in on_slides and slide.blockface in on_photographs:
            theirs, plane = read_check_mask(*on_photographs[slide.blockface])
            ours = pull(*read_check_mask(*on_slides[slide.name]), plane, warp.inverse()) > 0.5
            yield "slide to blockface", slide.name, *_dice(ours, theirs, plane.pixel_um[0])
    if keys.mri:
        mri, _ = kept.kept_scan(store, task.inputs["mri"])
        drawn = replace(mri.volume, data=read_labels(keys.mri, mri, binary=True))
        yield from _overlaps_with_mri(task, store, drawn, on_photographs)


def _overlaps_with_mri(
    task: SeriesTask, store: Store, drawn: Volume, on_photographs: Drawn
) -> Iterator[tuple]:
    to_mri = read_alignment(store, layout.REGISTRATION).to_target
    moves = kept.kept_moves(store, task.inputs["block"])
    block, _ = kept.kept_block(store, task.inputs["block"], None)
    plane = Plane(block.grid.shape[1:], block.grid.voxel_um[1:], block.grid.origin_um[1:])
    for photograph, move in zip(task.job.series.photographs, moves, strict=True):
        if photograph.name in on_photographs:
            mask, own = read_check_mask(*on_photographs[photograph.name])
            origin = (photograph.position_um, *plane.origin_um)
            face = Grid((1, *block.grid.shape[1:]), block.grid.voxel_um, origin)
            theirs = pull(pull_image(drawn, face, to_mri)[0], plane, own, Warp(move)) > 0.5
            yield "blockface to MRI", photograph.name, *_dice(mask, theirs, own.pixel_um[0])


def _dice(first: np.ndarray, second: np.ndarray, pixel_um: float) -> tuple[float, float]:
    """And the masks' mean area in mm²."""
    pixels = (first.sum() + second.sum()) / 2
    return (first & second).sum() / pixels if pixels else np.nan, pixels * pixel_um**2 / 1e6
