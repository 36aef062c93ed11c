"""Stats: the tables, maps and report of one sample."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from plaquemap.core.atlas import Atlas
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Box, Volume
from plaquemap.core.messages import Job, Task
from plaquemap.core.quantities import Quantities
from plaquemap.formats import layout
from plaquemap.formats.assembly import read_assembled
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.result_tables import read_table
from plaquemap.formats.results import write_csv, write_quantities
from plaquemap.formats.surveys import read_overview, read_tissue
from plaquemap.measurement.cut_faces import cut_face_table
from plaquemap.measurement.objects import imaged_tissue, measure_objects
from plaquemap.measurement.quantify import quantify
from plaquemap.report.seams import Assembly
from plaquemap.report.volume_page import Registered, VolumeContent, render_volume_report
from plaquemap.store.base import Store

if TYPE_CHECKING:
    from plaquemap.core.alignment import CarriedAtlas


def quantify_sample(task: Task, store: Store) -> str:
    """Returns the totals in words, for the receipt."""
    job, markers = task.job, list(task.job.sample.markers)
    findings = [
        measure_objects(
            name, store.read_arrays(f"{task.inputs[f'objects/{name}']}/totals.npz"), job.grid
        )
        for name in markers
    ]
    mask = read_tissue(store, task.inputs["tissue"])
    share = imaged_tissue(mask, findings, job.grid, job.overview_factor)
    tissue = Volume(share, job.overview, job.sample.orientation)
    unmasked = None
    if job.corrections.exclude_mask:
        unmasked, (findings, tissue) = tissue, _masked(job, findings, mask)
    atlas = carried = registered = None
    if job.settings.atlas:
        # Slow to import, and not needed without an atlas.
        from plaquemap.formats.atlases import load_atlas
        from plaquemap.formats.registration_folder import read_carried_atlas, read_verdict

        atlas = load_atlas(job.settings.atlas, job.atlas_fingerprint)
        carried = read_carried_atlas(store, layout.REGISTRATION)
        if job.corrections.annotation:
            carried = _edited(job, store, carried, atlas)
        registered = Registered(atlas.name, *read_verdict(store, layout.REGISTRATION))
    quantities = quantify(findings, tissue, atlas, carried, job.settings.exclude_regions, unmasked)
    write_quantities(store, quantities)
    if job.sample.is_cut:
        _write_cut_faces(task, store, quantities.objects)
    mask = mask & (tissue.data > 0)
    del findings, tissue, unmasked, share, atlas, carried
    _write_report(task, store, quantities, mask, registered)
    return "\n".join(
        f"{row['marker']}: {row['count']:,} objects, load {row['load_percent']:.3g}%"
        for row in quantities.summary.to_dict("records")
    )


def _write_report(
    task: Task,
    store: Store,
    quantities: Quantities,
    mask: np.ndarray,
    registered: Registered | None,
) -> None:
    job, markers = task.job, quantities.markers
    images = {m: Pyramid(store, layout.IMAGE, layout.channel_of(m, markers)) for m in markers}
    labels = {m: Pyramid(store, layout.labels_prefix(m, markers)) for m in markers}

    def read_crop(marker: str, box: Box) -> tuple[np.ndarray, np.ndarray]:
        return images[marker].read(box), labels[marker].read(box)

    overview = Volume(
        read_overview(store, task.inputs["image"]), job.overview, job.sample.orientation
    )
    content = VolumeContent(overview, mask, read_crop, registered, _assembly(task, store))
    card = load_model(job.settings.model, job.model_sha256).card
    store.write(layout.REPORT, render_volume_report(job, card, quantities, content).encode())


def _assembly(task: Task, store: Store) -> Assembly | None:
    sample, tables = task.job.sample, []
    if not sample.acquisition:
        return None
    thick = [layout.THICK_SECTIONS] * sample.acquisition.thick + [layout.CUT_FACES] * sample.is_cut
    for key in (layout.POSITIONS, layout.SEAMS, *thick):
        with store.reading(key) as path:
            tables.append(read_table(path))
    return Assembly(*tables)


def _masked(
    job: Job, findings: list[Findings], tissue: np.ndarray
) -> tuple[list[Findings], Volume]:
    from plaquemap.formats.corrections import read_mask
    from plaquemap.measurement.corrections import unmasked

    assert job.corrections.exclude_mask
    mask = Volume(read_mask(job.corrections.exclude_mask, job), job.overview)
    kept = [unmasked(found, mask) for found in findings]
    share = imaged_tissue(tissue & ~mask.data, kept, job.grid, job.overview_factor)
    return kept, Volume(share, job.overview, job.sample.orientation)


def _edited(job: Job, store: Store, carried: CarriedAtlas, atlas: Atlas) -> CarriedAtlas:
    from plaquemap.formats.corrections import read_annotation
    from plaquemap.formats.nifti_writer import write_nifti
    from plaquemap.measurement.corrections import relabelled

    assert job.corrections.annotation
    edited = relabelled(carried, read_annotation(job.corrections.annotation, job, atlas), atlas)
    with store.writing(layout.EDITED_ANNOTATION) as path:
        write_nifti(path, edited.annotation)
    return edited


def _write_cut_faces(task: Task, store: Store, objects: pd.DataFrame) -> None:
    cuts_um = read_assembled(store, task.inputs[layout.ASSEMBLY]).cuts_um
    with store.writing(layout.CUT_FACES) as path:
        write_csv(path, cut_face_table(objects, np.array(cuts_um)))
