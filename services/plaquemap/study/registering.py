"""Carrying samples that each lie in their own space onto a study template, or onto an atlas."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd
from tqdm import tqdm

from plaquemap.core.alignment import Alignment
from plaquemap.core.atlas import ATLAS_ORIENTATION, LEFT, Atlas
from plaquemap.core.errors import InputError, RegistrationError
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.orientation import mirrored
from plaquemap.core.warping import pull_image, pull_labels
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.registration_folder import Space
from plaquemap.registration.brain import brightness_bands
from plaquemap.registration.fit import Fit, prepare_in_asr, register_images
from plaquemap.registration.free_form import register_free_form
from plaquemap.registration.template import (
    ROUNDS,
    Anatomy,
    Template,
    reference_template,
    unbiased_template,
)
from plaquemap.report.overlay import draw_overlay
from plaquemap.statistics.cohort import Cohort
from plaquemap.store.base import Store
from plaquemap.study.gathering import Gathered, Shelf, all_or_none, atlas_on, averaged, read_anatomy
from plaquemap.study.maps import bins_over, objects_table
from plaquemap.study.outputs import FAILED_FIT
from plaquemap.study.settings import StudySettings
from plaquemap.study.specimens import Specimen, refuse_unlike

_METHODS = {
    "unbiased": f"A study template was built in {ROUNDS} rounds of affine and B-spline "
    "registration, and moved to the animals' mean shape after each.",
    "vandenberghe2018": "A study template was made as the mean of all brains after rigid, affine "
    "and free-form registration onto the first, and each brain was registered to it alike.",
    "atlas": "Each brain was aligned with the atlas by affine and B-spline registration.",
}


@dataclass
class _Aligner:
    """Registers every animal to a target, and lets no bad fit pass."""

    specimens: Sequence[Specimen]
    animals: list[Anatomy]
    kind: str
    store: Store
    progress: bool
    fits: list[Fit] = field(default_factory=list)

    def __call__(self, target: Anatomy) -> list[Alignment]:
        register = register_free_form if self.kind == "vandenberghe2018" else register_images
        self.fits = []
        pairs = list(zip(self.specimens, self.animals, strict=True))
        for specimen, animal in tqdm(pairs, "Registering", disable=not self.progress):
            with specimen.named_in_errors():
                fit = register(animal.image, animal.tissue, target.image, target.tissue)
                self.fits.append(self.judged(fit, animal, target, "the sample"))
        return [fit.alignment for fit in self.fits]

    def judged(self, fit: Fit, moved: Anatomy, target: Anatomy, what: str) -> Fit:
        if fit.problem:
            bands = brightness_bands(target.image, target.tissue)
            grid, forth = moved.image.grid, fit.alignment.to_target
            [borders] = pull_labels([bands.data], bands.grid, grid, forth)
            heading = f"FAILED. The target's outline (blue) and inner borders (orange) over {what}"
            self.store.write(FAILED_FIT, draw_overlay(moved.image, moved.tissue, borders, heading))
            picture = self.store.root / FAILED_FIT
            raise RegistrationError(f"Registering {what} failed. {fit.problem} See {picture}")
        return fit


def gather_registered(specimens: Sequence[Specimen], store: Store, progress: bool) -> Gathered:
    settings = specimens[0].settings
    kind = _kind(settings)
    atlas = load_atlas(settings.atlas) if settings.atlas else None
    mirrors = settings.options.fold_hemispheres and kind != "atlas"
    animals = _anatomies(specimens, mirrors, atlas is not None)
    align = _Aligner(specimens, animals, kind, store, progress)
    template = _template(align, atlas)
    image = template.mean.image
    finest_um = (max(max(s.deposit().grid.voxel_um) for s in specimens),) * 3
    bins = bins_over(image.grid, settings.bin_size, triple(finest_um))
    shelf, midline = Shelf(store, bins, len(specimens)), None
    if atlas and kind == "atlas":
        atlas, midline, _ = atlas_on(atlas, bins, ATLAS_ORIENTATION)
    elif atlas:
        atlas = _carried(atlas, template.mean, bins, align)
    objects = []
    for n, specimen in enumerate(tqdm(specimens, "Binning", disable=not progress)):
        with specimen.named_in_errors():
            objects.append(_carry(specimen, animals[n], template.alignments[n], bins, shelf))
    rows = [specimen.listed.row for specimen in specimens]
    quality = pd.DataFrame([asdict(fit.quality) for fit in align.fits]).drop(columns="scale")
    quality.insert(0, "sample", [row.sample for row in rows])
    return Gathered(
        Cohort(rows, bins, shelf.burdens, atlas, midline, all_or_none(objects)),
        Space(grid=bins, orientation=image.orientation),
        averaged(image.data, image.grid, bins),
        _methods(kind, mirrors, atlas),
        shelf.notes(),
        mirrors,
        quality,
    )


def _kind(settings: StudySettings) -> str:
    if settings.template == "atlas" and not settings.atlas:
        raise InputError("--template atlas needs an --atlas.")
    if settings.template:
        return settings.template
    if settings.atlas and settings.options.fold_hemispheres:
        return "atlas"
    return "vandenberghe2018" if settings.options.method == "vandenberghe2018" else "unbiased"


def _methods(kind: str, mirrors: bool, atlas: Atlas | None) -> str:
    sentences = ["Right hemibrains were mirrored." if mirrors else "", _METHODS[kind]]
    if atlas:
        sentences.append(f"Regions are those of the atlas {atlas.name}.")
    return " ".join(sentences).strip()


def _anatomies(specimens: Sequence[Specimen], mirrors: bool, with_atlas: bool) -> list[Anatomy]:
    cure = "Give --orientation, or save each with its own."
    refuse_unlike(
        specimens, "headers", lambda s: "an orientation" if s.orientation() else "none", cure
    )
    if (mirrors or with_atlas) and not specimens[0].orientation():
        raise InputError(f"An atlas or folding needs to know how the samples lie. {cure}")
    sides = [str(s.listed.row.values.get("hemisphere")).lower() for s in specimens]
    if mirrors and not set(sides) <= {"left", "right"}:
        raise InputError(
            "A study template has no midline to fold at. Give --atlas and no --template or, for "
            "hemibrains, add a `hemisphere` column that says left or right for each."
        )
    animals = []
    for specimen, side in zip(specimens, sides, strict=True):
        code, anatomy = specimen.orientation(), specimen.anatomy()
        assert anatomy
        code = mirrored(code) if code and mirrors and side == "right" else code
        with specimen.named_in_errors():
            animals.append(Anatomy(*read_anatomy(anatomy, code)))
            prepare_in_asr(animals[-1].image, animals[-1].tissue, "anatomy")  # Refuses a blank one.
    return animals


def _template(align: _Aligner, atlas: Atlas | None) -> Template:
    if atlas and align.kind == "atlas":
        return Template(_brain_of(atlas), align(_brain_of(atlas)))
    build = unbiased_template if align.kind == "unbiased" else reference_template
    return build(align.animals, align)


def _brain_of(atlas: Atlas) -> Anatomy:
    return Anatomy(Volume(atlas.template, atlas.grid, ATLAS_ORIENTATION), atlas.annotation > 0)


def _carried(atlas: Atlas, mean: Anatomy, bins: Grid, align: _Aligner) -> Atlas:
    target = _brain_of(atlas)
    fit = register_images(mean.image, mean.tissue, target.image, target.tissue)
    forth = align.judged(fit, mean, target, "the study template").alignment.to_target
    arrays = [atlas.template, atlas.annotation, atlas.hemispheres]
    template, annotation, sides = pull_labels(arrays, atlas.grid, bins, forth)
    return Atlas(atlas.name, bins, template, annotation, np.maximum(sides, LEFT), atlas.structures)


def _carry(
    specimen: Specimen, animal: Anatomy, alignment: Alignment, bins: Grid, shelf: Shelf
) -> pd.DataFrame | None:
    """Through voxels of half a bin on both sides, so that interpolation adds little blur."""
    deposit, given = specimen.deposit(), specimen.coverage()
    half_um = specimen.settings.bin_size / 2
    own, fine = (
        bins_over(deposit.grid, half_um),
        bins.resampled(triple(v / 2 for v in bins.voxel_um)),
    )
    load, objects = deposit.on(own, given)
    coverage = given.shares_on(own) if given else averaged(animal.tissue, animal.image.grid, own)
    load, coverage = (
        averaged(pull_image(Volume(shares, own), fine, alignment.to_sample), fine, bins)
        for shares in (np.minimum(load, coverage), coverage)
    )
    shelf.add(specimen.listed.row.sample, load, coverage, is_shared=False)
    if objects is None:
        return None
    table = objects.to_numpy(np.float64)
    return objects_table(alignment.to_target(table[:, :3]), table[:, 3])
