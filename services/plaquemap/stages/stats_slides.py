"""Stats for a series: its heatmaps, tables, maps and report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.geometry import Box, Volume
from plaquemap.core.messages import SeriesJob, SeriesTask
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide
from plaquemap.formats import layout as run_layout
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.formats.result_tables import read_every
from plaquemap.formats.results import write_map, write_objects, write_table
from plaquemap.formats.slides import layout, surveys
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.formats.slides.results import list_images, write_heatmap
from plaquemap.formats.slides.surveys import Target
from plaquemap.measurement.batches import compare_batches, normalised
from plaquemap.measurement.profiles import Areas, measure_profiles
from plaquemap.measurement.region_tree import resolve_regions
from plaquemap.measurement.series import MarkerTally, rank_sections
from plaquemap.report.series_page import SeriesContent, SlideContent, render_series_report
from plaquemap.segmentation.section_tissue import sum_squares
from plaquemap.store.base import Store

_PARTS_SHOWN = 2


def quantify_series(task: SeriesTask, store: Store) -> None:
    job, target, batches = task.job, _target(task, store), _batches(task, store)
    tables: dict[str, list[pd.DataFrame]] = {}

    def objects() -> Iterator[pd.DataFrame]:
        for marker in job.series.markers:
            tally, figures = _tally(job, target), []
            for slide in (slide for slide in job.series.slides if slide.marker == marker):
                placement, own = _placement(task, store, slide)
                figures.append(own)
                areas = _map_heat(task, store, slide, batches)
                for rows in tally.add(slide, areas, _profiles(task, store, slide), placement):
                    yield _of_marker(marker, rows.fillna({"z_um": 0}) if job.one_slide else rows)
            made = {
                "summary.csv": tally.summary(job.one_slide),
                layout.SECTIONS: pd.concat([tally.sections(), pd.DataFrame(figures)], axis=1),
            }
            if target:
                made |= _write_maps(store, job, marker, tally, target)
            for key, table in made.items():
                tables.setdefault(key, []).append(_of_marker(marker, table))

    write_objects(store, objects())
    whole = {key: pd.concat(parts, ignore_index=True) for key, parts in tables.items()}
    whole[layout.SECTIONS] = rank_sections(whole[layout.SECTIONS])
    for key, table in (whole | ({} if batches is None else {layout.BATCHES: batches})).items():
        write_table(store, key, table)
        with store.writing(f"{task.folder}/{key}.parquet") as path:
            table.to_parquet(path)
    for slide in job.series.controls:
        areas = _areas(task, store, slide)
        write_heatmap(store, layout.heatmap_key(job, slide), areas.fraction(), areas.grid)
    if not job.one_slide:
        list_images(store, [slide.name for slide in job.series.all_slides])


def report_series(task: SeriesTask, store: Store) -> str:
    """Returns the totals in words, for the receipt."""
    job, tables = task.job, {}
    for name in store.names(task.inputs["maps"]):
        if name.endswith(".csv.parquet"):
            with store.reading(f"{task.inputs['maps']}/{name}") as path:
                tables[name.removesuffix(".csv.parquet")] = pd.read_parquet(path)
    folders = (folder for role, folder in task.inputs.items() if role.startswith("part/"))
    parts = [part for folder in folders if (part := surveys.read_report_part(store, folder))]
    notes = [note for part in parts for note in part.notes]
    slides = {slide.name: slide for slide in job.series.slides}
    content = SeriesContent(
        lambda name: _content(task, store, slides[name]),
        parts,
        _target(task, store),
        lambda steps: read_every(store, steps),
    )
    cards = {name: load_stain_model(m.source, m.sha256).card for name, m in job.models.items()}
    store.write(run_layout.REPORT, render_series_report(job, cards, tables, content).encode())
    totals = [
        f"{row['marker']}: {row['count']:,} profiles, load {row['load_percent']:.3g}%"
        if row["tissue_area_mm2"]
        else f"{row['marker']}: no tissue was measured"
        for row in tables["summary"].to_dict("records")
    ]
    findings = [line for part in parts for line in part.findings]
    return "\n".join([*totals, *findings, *(f"Note: {note}" for note in notes)])


def _map_heat(task: SeriesTask, store: Store, slide: Slide, batches: pd.DataFrame | None) -> Areas:
    """Write the heatmap. Returns the areas on the view's grid, which is enough for regions."""
    levels, areas = task.job.levels(slide), _areas(task, store, slide)
    if batches is not None:
        own = batches[(batches["marker"] == slide.marker) & (batches["batch"] == slide.batch)]
        areas = normalised(areas, own["factor"].item(), own["increase"].item())
    write_heatmap(store, layout.heatmap_key(task.job, slide), areas.fraction(), areas.grid)
    side = levels.view_factor // levels.cell_factor
    kinds = {name: values for name, values in vars(areas).items() if name != "grid"}
    areas = replace(areas, grid=levels.view, **{n: sum_squares(v, side) for n, v in kinds.items()})
    store.write_arrays(
        f"{task.folder}/heat/{slide.name}.npz", {"fraction": areas.fraction().astype(np.float16)}
    )
    return areas


def _placement(
    task: SeriesTask, store: Store, slide: Slide
) -> tuple[Placement | None, dict[str, Any]]:
    """With the section's further columns of sections.csv."""
    placement, figures = None, dict[str, Any]()
    if "placing" in task.inputs:
        placement, figures = surveys.read_placement(store, task.inputs["placing"], slide)
    share = surveys.read_section(store, task.inputs[f"tissue/{slide.name}"]).tissue.mean()
    return placement, {"tissue_share": share} | figures


def _areas(task: SeriesTask, store: Store, slide: Slide) -> Areas:
    measured = surveys.read_masks(store, task.inputs[f"tissue/{slide.name}"])["measured"]
    deposit = store.read_arrays(f"{task.inputs[f'objects/{slide.name}']}/deposit.npz")["pixels"]
    return Areas.of(measured, deposit, task.job.levels(slide))


def _profiles(
    task: SeriesTask, store: Store, slide: Slide, most_parts: int | None = None
) -> Iterator[pd.DataFrame]:
    """In parts, since one slide can have millions."""
    folder = f"{task.inputs[f'objects/{slide.name}']}/totals"
    for name in store.names(folder)[:most_parts]:
        yield measure_profiles(
            store.read_arrays(f"{folder}/{name}"), task.job.levels(slide).working
        )


def _batches(task: SeriesTask, store: Store) -> pd.DataFrame | None:
    def probe(slide: Slide) -> tuple[str, str, Areas, np.ndarray]:
        masks = surveys.read_masks(store, task.inputs[f"tissue/{slide.name}"])
        cells = masks.get("region", masks["measured"])
        return slide.marker, slide.batch, _areas(task, store, slide), cells

    if not task.job.is_normalised:
        return None
    settings = task.job.settings
    return compare_batches(
        map(probe, task.job.series.probes), settings.normalise, settings.reference_batch
    )


def _target(task: SeriesTask, store: Store) -> Target | None:
    if "placing" not in task.inputs:
        return None
    if target := surveys.read_target(store, task.inputs["placing"]):
        return target
    from plaquemap.formats.atlases import load_atlas  # Slow to import.

    assert task.job.settings.atlas
    atlas = load_atlas(task.job.settings.atlas, task.job.atlas_fingerprint)
    return Target(atlas.grid, ATLAS_ORIENTATION, atlas=atlas)


def _tally(job: SeriesJob, target: Target | None) -> MarkerTally:
    grid, atlas = (target.grid, target.atlas) if target else (None, None)
    excluded = resolve_regions(atlas, job.settings.exclude_regions) if atlas else ()
    return MarkerTally(job.series.positions_known, grid, atlas, excluded)


def _write_maps(
    store: Store, job: SeriesJob, marker: str, tally: MarkerTally, target: Target
) -> dict[str, pd.DataFrame]:
    """Returns the region table, if the target has regions."""
    assert tally.maps
    load, coverage = tally.maps.finished()
    for key_of, data in (run_layout.load_key, load), (run_layout.coverage_key, coverage):
        volume = Volume(data, target.grid, target.orientation)
        write_map(store, key_of(marker, job.series.markers), volume, target.affine_mm)
    return {"regions.csv": tally.census.table(coverage)} if tally.census else {}


def _of_marker(marker: str, table: pd.DataFrame) -> pd.DataFrame:
    table.insert(0, "marker", marker)
    return table


def _content(task: SeriesTask, store: Store, slide: Slide) -> SlideContent:
    job = task.job
    image = PlanePyramid(store, layout.image_prefix(job, slide))
    labels = PlanePyramid(store, layout.labels_prefix(job, slide))

    def read_crop(box: Box) -> tuple[np.ndarray, np.ndarray]:
        return image.read(box), labels.read(box)

    return SlideContent(
        view=surveys.read_section(store, task.inputs[f"tissue/{slide.name}"]),
        fraction=store.read_arrays(f"{task.inputs['maps']}/heat/{slide.name}.npz")["fraction"],
        read_profiles=lambda: pd.concat(_profiles(task, store, slide, _PARTS_SHOWN)),
        read_crop=read_crop,
        grid=job.levels(slide).stored,
    )
