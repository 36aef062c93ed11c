"""Writing a simulated donor as a sample that `run` takes."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import yaml
from PIL import Image

from plaquemap.core.scan import Scan
from plaquemap.simulate.blockface import cutting
from plaquemap.simulate.blockface.donor import (
    PET_FWHM_MM,
    Donor,
    make_donor,
    parcels,
    pet_scan,
    t2_mri,
)

_LENGTH_MM, _STAINED_MM = 196, 160
_MIRRORED_SHARE = 0.25


@dataclass(frozen=True)
class Protocol:
    block_scale: float = 0.65
    """Of the block's length to the living brain's."""
    section_scale: float = 0.65
    """Of a section's length to the block's."""
    photographs: int = 140
    stain_every: int = 2
    photograph_side: int = 420
    slide_side: int = 900


@dataclass(frozen=True)
class Truth:
    donor: Donor
    pet_r: float
    mirrored: dict[int, bool]
    """By section number."""
    moved_before: list[int]
    """The numbers of the photographs before which the camera moved."""


def write_donor(template: Scan, folder: Path, seed: int, protocol: Protocol) -> Truth:
    """`template` is the MNI152 T1 without its skull, in RAS and at any cubic voxel size."""
    rng = np.random.default_rng(seed)
    donor = make_donor(template, rng)
    pet, pet_r = pet_scan(donor, rng)
    folder.mkdir(parents=True, exist_ok=True)
    ventricles = Scan((donor.ventricles > 0.5).astype(np.uint8), donor.affine_mm)
    for name, scan in {"mri": t2_mri(donor, rng), "pet": pet, "ventricles": ventricles}.items():
        nib.save(nib.Nifti1Image(scan.data, scan.affine_mm), folder / f"{name}.nii")
    regions = parcels(donor)
    nib.save(nib.MGHImage(regions.data, regions.affine_mm), folder / "aparc.mgz")
    truth = Truth(donor, pet_r, {}, [protocol.photographs // 3, 2 * protocol.photographs // 3])
    _cut(truth, folder, protocol, rng)
    (folder / "sample.yaml").write_text(yaml.safe_dump(_description(protocol), sort_keys=False))
    return truth


def _cut(truth: Truth, folder: Path, protocol: Protocol, rng: np.random.Generator) -> None:
    block, camera = cutting.Block(truth.donor, rng), np.eye(3)
    for number in range(protocol.photographs):
        depth = (number / protocol.photographs - 0.5) * _LENGTH_MM
        if number in truth.moved_before:
            move = rng.uniform(-5, 5), rng.uniform(0.95, 1.05), rng.uniform(-8, 8, 2)
            camera = cutting.similarity(*move)
        taken = cutting.photograph(block, depth, camera, protocol.photograph_side, rng)
        _save(taken, folder, "photographs", f"face_{number:03}", ".jpg")
        if number % protocol.stain_every == 0 and abs(depth) < _STAINED_MM / 2:
            truth.mirrored[number] = mirrored = bool(rng.random() < _MIRRORED_SHARE)
            stained = cutting.section(block, depth, mirrored, protocol.slide_side, rng)
            _save(stained, folder, "slides", f"slide_{number:03}", ".png")


def _save(cut: cutting.Cut, folder: Path, kind: str, stem: str, suffix: str) -> None:
    for part in kind, f"ventricles_on_{kind}":
        (folder / part).mkdir(exist_ok=True)
    Image.fromarray(cut.rgb).save(folder / kind / f"{stem}{suffix}", quality=92, compress_level=1)
    Image.fromarray(cut.ventricles).save(folder / f"ventricles_on_{kind}" / f"{stem}.png")


def _description(protocol: Protocol) -> dict:
    face_um = 1000 * cutting.FACE_MM * protocol.block_scale
    spacing = 1000 * _LENGTH_MM * protocol.block_scale / protocol.photographs
    drawn = {"sections": "ventricles_on_slides", "blockface": "ventricles_on_photographs"}
    return {
        "slides": "slides",
        "marker": "AT8",
        "pixel_size": face_um * protocol.section_scale / protocol.slide_side,
        "spacing": spacing * protocol.stain_every,
        "orientation": cutting.ORIENTATION,
        "blockface": {
            "photographs": "photographs",
            "pixel_size": face_um / protocol.photograph_side,
            "spacing": spacing,
        },
        "mri": {"image": "mri.nii", "regions": "aparc.mgz"},
        "pet": {"image": "pet.nii", "fwhm_mm": PET_FWHM_MM},
        "check_masks": {"ventricles": drawn | {"mri": "ventricles.nii"}},
    }
