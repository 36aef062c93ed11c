"""Each section to its photograph, the block to the target, and the PET to the MRI."""

from dataclasses import replace
from typing import Any

import numpy as np

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.errors import RegistrationError
from plaquemap.core.geometry import Volume
from plaquemap.core.messages import SeriesTask
from plaquemap.core.resampling import resample
from plaquemap.core.scan import Scan
from plaquemap.core.series import Slide
from plaquemap.core.warping import pull_image, pull_labels
from plaquemap.formats import registration_folder as folder
from plaquemap.formats.blockface import kept, outputs
from plaquemap.formats.blockface.freesurfer import read_region_names, subject_atlas
from plaquemap.formats.blockface.photographs import read_landmarks
from plaquemap.formats.blockface.scans import read_labels, read_scan
from plaquemap.formats.layout import REGISTRATION
from plaquemap.formats.registration_folder import Space, Spaces
from plaquemap.formats.results import write_map
from plaquemap.formats.slides import surveys
from plaquemap.formats.slides.surveys import ReportPart, Target
from plaquemap.registration.blockface.pet import register_pet
from plaquemap.registration.blockface.sections import MOST_STRAIN, fit_section, place_section
from plaquemap.registration.blockface.volume import fluid_share, register_block, solid_block
from plaquemap.registration.brain import brightness_bands
from plaquemap.registration.mappings import affine_mapping
from plaquemap.registration.slices import Picture
from plaquemap.report.blockface_pictures import fitted, sheet
from plaquemap.report.overlay import draw_overlay
from plaquemap.store.base import Store

_MOST_FAILED = 0.5
_SHOWN = 12


def align_block(task: SeriesTask, store: Store) -> None:
    block, mask = kept.kept_block(store, task.inputs["block"], task.job.series.orientation)
    solid, grid = solid_block(mask, block.grid)
    small = replace(block, data=resample(block.data, block.grid, grid), grid=grid)
    target, brain, space = _target_image(task, store)
    folder.clear_fit(store, REGISTRATION)
    fit = register_block(small, solid, target, brain, same_brain="mri" in task.inputs)
    bands = brightness_bands(target, brain)
    [carried] = pull_labels([bands.data], bands.grid, grid, fit.alignment.to_target)
    heading = "The target's outline (blue) and inner borders (orange) over the blockface volume"
    png = draw_overlay(small, solid, carried, "FAILED. " * bool(fit.problem) + heading)
    folder.write_verdict(store, REGISTRATION, png, fit.quality, fit.problem)
    if fit.problem:
        raise RegistrationError(
            f"The blockface volume could not be registered. {fit.problem} Here, the voxel size is "
            f"the `spacing` and `pixel_size` under `blockface`. See {outputs.BLOCK_MASK} and "
            f"{store.root / REGISTRATION / folder.OVERLAY}"
        )
    ours = Space(grid=block.grid, orientation=block.orientation)
    folder.write_fit(store, REGISTRATION, fit.alignment, Spaces(sample=ours, target=space))
    if "mri" in task.inputs:
        fluid = fluid_share(mask, block.grid, solid, grid)
        share = brain * (1 - pull_image(fluid, target.grid, fit.alignment.to_sample))
        store.write_arrays(f"{task.folder}/{kept.TISSUE}", {"share": share})
    text = (
        f"The block has {np.cbrt(np.prod(fit.quality.scale)):.0%} of the target's length, and "
        f"covers {fit.quality.target_covered:.0%} of its brain."
    )
    part = ReportPart(title="Blockface volume", text=text, pngs=[png])
    surveys.write_report_part(store, task.folder, part)


def align_section(task: SeriesTask, store: Store) -> None:
    slide, keys = task.slide, task.job.settings.blockface
    assert keys
    section, photograph = _pictures(store, task.inputs["tissue"], task.inputs["block"], slide)
    warp, figures = fit_section(section, photograph, slide.mirrored, read_landmarks(slide, keys))
    kept.keep_warp(store, task.folder, warp, {"blockface": slide.blockface} | figures)


def place_sections(task: SeriesTask, store: Store) -> None:
    series = task.job.series
    figures = {s: kept.kept_figures(store, task.inputs[f"fit/{s.name}"]) for s in series.slides}
    png = _most_doubtful(task, store, figures)
    store.write(outputs.SECTIONS_PICTURE, png)
    problems = [f"{s.name}: {own['problem']}" for s, own in figures.items() if "problem" in own]
    if len(problems) > _MOST_FAILED * len(figures):
        raise RegistrationError(
            f"{len(problems)} of {len(figures)} sections could not be registered to their "
            f"photographs. {problems[len(problems) // 2]} "
            f"See {store.root / outputs.SECTIONS_PICTURE}"
        )
    to_target = affine_mapping(np.eye(4))
    if "aligned" in task.inputs:
        to_target = folder.read_alignment(store, REGISTRATION).to_target
    moves = kept.kept_moves(store, task.inputs["block"])
    poses = {p.name: (m, p.position_um) for p, m in zip(series.photographs, moves, strict=True)}
    for slide, own in figures.items():
        warp, placement = kept.kept_warp(store, task.inputs[f"fit/{slide.name}"]), None
        if warp and "problem" not in own:
            placement = place_section(slide, warp, *poses[own["blockface"]], to_target)
        surveys.write_placement(store, task.folder, slide, placement, **own)
    if not task.job.settings.atlas:
        surveys.write_target(store, task.folder, _target(task, store))
    surveys.write_report_part(store, task.folder, _sections_part(figures, png))


def align_pet(task: SeriesTask, store: Store) -> None:
    keys = task.job.settings.pet
    assert keys
    pet, (mri, more) = read_scan(keys.image), kept.kept_scan(store, task.inputs["mri"])
    fit = register_pet(pet, replace(mri, data=mri.data * more["brain"]), keys.fwhm_mm)
    moved = Scan(pet.data, np.linalg.inv(fit.to_pet_mm) @ pet.affine_mm)
    # Linear interpolation would blur it beyond the FWHM that the histology gets.
    seen = replace(mri.volume, data=moved.on_grid_of(mri, order=3, outside=np.nan))
    brain, shown = more["brain"], replace(seen, data=np.nan_to_num(seen.data))
    png = draw_overlay(shown, brain, brain.view(np.uint8), "The MRI's brain (blue) over the PET")
    store.write(outputs.PET_PICTURE, png)
    if fit.problem:
        raise RegistrationError(f"{fit.problem} See {store.root / outputs.PET_PICTURE}")
    kept.keep_scan(store, task.folder, Scan(seen.data, mri.affine_mm), to_pet_mm=fit.to_pet_mm)
    write_map(store, outputs.PET, seen, mri.affine_mm)
    text = f"The PET was turned by {fit.degrees:.1f}° and shifted to lie on the MRI."
    surveys.write_report_part(store, task.folder, ReportPart(title="PET", text=text, pngs=[png]))


def _target_image(task: SeriesTask, store: Store) -> tuple[Volume, np.ndarray, Space]:
    if "mri" in task.inputs:
        scan, more = kept.kept_scan(store, task.inputs["mri"])
        image, brain, affine = scan.volume, more["brain"], scan.affine_mm.tolist()
    else:
        from plaquemap.formats.atlases import load_atlas  # Slow to import.

        assert task.job.settings.atlas
        atlas = load_atlas(task.job.settings.atlas, task.job.atlas_fingerprint)
        image = Volume(atlas.template, atlas.grid, ATLAS_ORIENTATION)
        brain, affine = atlas.annotation > 0, None
    code = image.orientation
    space = Space(grid=image.grid, orientation=code, file_orientation=code, nifti_affine=affine)
    return image, brain, space


def _target(task: SeriesTask, store: Store) -> Target:
    """The MRI, or without one the block itself."""
    if not (keys := task.job.settings.mri):
        block, _ = kept.kept_block(store, task.inputs["block"], task.job.series.orientation)
        return Target(block.grid, block.orientation)
    scan, atlas = kept.kept_scan(store, task.inputs["mri"])[0], None
    if keys.regions:
        names = read_region_names(keys.region_names)
        atlas = subject_atlas(read_labels(keys.regions, scan), names, scan)
    return Target(scan.volume.grid, scan.volume.orientation, scan.affine_mm, atlas)


def _pictures(store: Store, tissue: str, block: str, slide: Slide) -> tuple[Picture, Picture]:
    assert slide.blockface
    view = surveys.read_section(store, tissue)
    section = Picture(view.rgb, view.tissue, view.pixel_um, view.origin_um)
    return section, kept.kept_photograph(store, block, slide.blockface)


def _most_doubtful(task: SeriesTask, store: Store, figures: dict[Slide, dict[str, Any]]) -> bytes:
    tiles = []
    for slide in sorted(figures, key=lambda slide: -figures[slide].get("doubt", 0))[:_SHOWN]:
        if warp := kept.kept_warp(store, task.inputs[f"fit/{slide.name}"]):
            folders = task.inputs[f"tissue/{slide.name}"], task.inputs["block"]
            caption = slide.name + " (left out)" * ("problem" in figures[slide])
            tiles += fitted(caption, *_pictures(store, *folders, slide), warp)
    return sheet(tiles)


def _sections_part(figures: dict[Slide, dict[str, Any]], png: bytes) -> ReportPart:
    placed = {slide.name: own for slide, own in figures.items() if "problem" not in own}
    mirrored = sum(own["mirrored"] for own in placed.values())
    unsure = [name for name, own in placed.items() if own["side_unsure"]]
    note = (
        f"{len(unsure)} sections fit about as well mirrored ({', '.join(unsure[:10])}). If you "
        "know which side up they lie, say so with `mirrored`."
    )
    strained = np.median([own["strain"] for own in placed.values()]) > MOST_STRAIN
    misnumbered = (
        "Most sections had to be bent far to fit. Check that slides and photographs are numbered "
        "alike."
    )
    return ReportPart(
        title="Sections on their photographs",
        text="The most doubtful fits. Each photograph has its section's outline in orange. Beside "
        "it is the section as fitted, with the photograph's outline in blue.",
        pngs=[png],
        findings=[f"{len(placed)} of {len(figures)} sections were placed, {mirrored} mirrored"],
        notes=[note] * bool(unsure) + [misnumbered] * bool(strained),
    )
