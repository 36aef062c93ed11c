"""A donor made from the MNI template: asymmetric, with a skull, a burden and a PET scan."""

from dataclasses import dataclass

import cc3d
import edt
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from plaquemap.core.geometry import Shape, triple
from plaquemap.core.scan import SIGMA_PER_FWHM, Scan
from plaquemap.registration.greedy.kernels import blur, lattice
from plaquemap.simulate.fields import smooth_field

FLUID, GREY, WHITE = 0.3, 0.72, 0.97
"""The template's brightness, where its 99th percentile is 1."""
PET_FWHM_MM = 6.0
_PET_VOXEL_MM, _MARGIN_MM = 2.5, 12
_VENTRICLE_BOX_MM = ((-35, 35), (-65, 35), (-2, 35))


@dataclass(frozen=True)
class Donor:
    """Arrays on one RAS grid of cubic voxels."""

    t1: np.ndarray
    ventricles: np.ndarray
    """The share of each voxel that is lateral ventricle."""
    burden: np.ndarray
    """The share of each voxel that is deposit."""
    affine_mm: np.ndarray

    @property
    def voxel_mm(self) -> float:
        return float(self.affine_mm[0, 0])

    @property
    def tissue(self) -> np.ndarray:
        return tissue_share(self.t1)


def tissue_share(t1: np.ndarray) -> np.ndarray:
    return ((t1 - 0.4) / 0.2).clip(0, 1)


def white_share(t1: np.ndarray) -> np.ndarray:
    return ((t1 - GREY) / (WHITE - GREY)).clip(0, 1)


def make_donor(template: Scan, rng: np.random.Generator) -> Donor:
    """The ventricles are outlined once, on the template, and then only carried along."""
    voxel = float(template.affine_mm[0, 0])
    margin = round(_MARGIN_MM / voxel)
    t1 = np.pad(template.data / np.quantile(template.data[template.data > 0], 0.99), margin)
    affine = template.affine_mm.copy()
    affine[:3, 3] -= margin * voxel
    shape, t1 = triple(t1.shape), t1.astype(np.float32)
    bends = random_bends(rng, shape, 45 / voxel, 2.2 / voxel)
    t1, ventricles = (
        ndimage.map_coordinates(values, lattice(shape) + bends, order=1)
        for values in (t1, _ventricles(t1, affine))
    )
    spread = 0.2 / (1 + np.exp(-1.5 * smooth_field(rng, shape, 25 / voxel)))
    burden = spread * tissue_share(t1) * (1 - 0.7 * white_share(t1))
    return Donor(t1, ventricles, burden, affine)


def random_bends(rng: np.random.Generator, shape: Shape, scale: float, size: float) -> np.ndarray:
    return np.stack([size * smooth_field(rng, shape, scale) for _ in shape])


def t2_mri(donor: Donor, rng: np.random.Generator) -> Scan:
    """Fluid is bright and white matter dark, inside a skull and a scalp, with bias and noise."""
    brain = ndimage.binary_fill_holes(donor.t1 > FLUID / 2)
    outward = edt.edt(~brain) * donor.voxel_mm
    inner = np.interp(donor.t1, [FLUID, GREY, WHITE], [1.0, 0.6, 0.4])
    layers = np.interp(outward, [1, 2, 6, 7, 11, 12], [1.0, 0.06, 0.06, 0.65, 0.55, 0])
    image = np.where(brain, inner, layers).astype(np.float32)
    image *= np.exp(0.12 * smooth_field(rng, triple(image.shape), 120 / donor.voxel_mm))
    noise = 0.02 * rng.standard_normal((2, *image.shape), np.float32)
    return Scan(1000 * np.hypot(image + noise[0], noise[1]), donor.affine_mm)


def pet_scan(donor: Donor, rng: np.random.Generator) -> tuple[Scan, float]:
    """Taken in another pose. Also its true correlation with the blurred burden, over the tissue."""
    sigma, tissue = SIGMA_PER_FWHM * PET_FWHM_MM / donor.voxel_mm, donor.tissue
    stray = smooth_field(rng, triple(tissue.shape), 12 / donor.voxel_mm)
    uptake = blur((tissue * (1 + 0.25 * stray) + 8 * donor.burden).astype(np.float32), sigma)
    inside = tissue > 0.5
    planted = np.corrcoef(uptake[inside], blur(donor.burden.astype(np.float32), sigma)[inside])
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(rng.uniform(-8, 8, 3), degrees=True).as_matrix()
    pose[:3, 3] = rng.uniform(-8, 8, 3)
    affine = donor.affine_mm @ np.diag([_PET_VOXEL_MM / donor.voxel_mm] * 3 + [1])
    shape = np.multiply(tissue.shape, donor.voxel_mm / _PET_VOXEL_MM).astype(int)
    seen = Scan(uptake, pose @ donor.affine_mm).on_grid_of(Scan(np.empty(shape), affine), order=1)
    affine[:3, 3] += rng.uniform(-100, 100, 3)  # Another scanner has another origin.
    return Scan(seen + 0.02 * rng.standard_normal(seen.shape, np.float32), affine), planted[0, 1]


def parcels(donor: Donor) -> Scan:
    """Cubes of 40 mm with FreeSurfer's cortical ids, on a grid that is turned as FreeSurfer's."""
    x, y, z = (axis * donor.voxel_mm // 40 for axis in np.ogrid[tuple(map(slice, donor.t1.shape))])
    rightward = np.arange(len(x))[:, None, None] * donor.voxel_mm + donor.affine_mm[0, 3] > 0
    ids = (1001 + 1000 * rightward + (6 * y + z) % 35).astype(np.int32) * (donor.tissue > 0.5)
    last = np.subtract(ids.shape, 1)
    to_ras = np.array([[-1, 0, 0, last[0]], [0, 0, 1, 0], [0, -1, 0, last[2]], [0, 0, 0, 1]])
    return Scan(ids[::-1, :, ::-1].transpose(0, 2, 1), donor.affine_mm @ to_ras)


def _ventricles(t1: np.ndarray, affine_mm: np.ndarray) -> np.ndarray:
    box = np.zeros(t1.shape, bool)
    limits = (np.array(_VENTRICLE_BOX_MM) - affine_mm[:3, 3:]) / affine_mm[0, 0]
    box[tuple(slice(*span) for span in limits.astype(int))] = True
    dark = box & (tissue_share(t1) < 0.5)
    # They are the dark places on both sides of the septum, at the level of the thalamus.
    pieces = cc3d.connected_components(dark, connectivity=6)
    seeds = np.rint((np.array([[-10, -8, 22], [10, -8, 22]]) - affine_mm[:3, 3]) / affine_mm[0, 0])
    chosen = np.isin(pieces, pieces[tuple(seeds.astype(int).T)]) & dark
    return (ndimage.binary_dilation(chosen) * (1 - tissue_share(t1))).astype(np.float32)
