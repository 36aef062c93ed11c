"""A PET scan onto the subject's MRI: rigid, by mutual information."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from plaquemap.core.errors import RegistrationError
from plaquemap.core.geometry import triple
from plaquemap.core.resampling import resample
from plaquemap.core.scan import SIGMA_PER_FWHM, Scan
from plaquemap.registration.free_form import matrix_of, mutual_information
from plaquemap.registration.greedy.kernels import blur

_SAMPLES, _MOST_SIDE = 30_000, 96
_LEAST_INFORMATION, _MOST_DEGREES = 0.15, 45.0


@dataclass(frozen=True)
class PetFit:
    to_pet_mm: np.ndarray
    """(4, 4), from the MRI's world to the PET's."""
    information: float
    """Mutual information, in nats."""

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((np.trace(self.to_pet_mm) - 2) / 2, -1, 1))))

    @property
    def problem(self) -> str | None:
        if self.information >= _LEAST_INFORMATION and self.degrees <= _MOST_DEGREES:
            return None
        return (
            f"The PET does not match the MRI (mutual information {self.information:.2f}, turned "
            f"by {self.degrees:.0f}°). Check that both show the same head the same way up."
        )


def register_pet(pet: Scan, mri: Scan, fwhm_mm: float) -> PetFit:
    """The two may share a world or not, so the fit starts from both and from their centres."""
    fixed, moving = _as_itk(_as_blurred_as_pet(mri, fwhm_mm)), _as_itk(pet)
    by_mass = sitk.CenteredTransformInitializerFilter.MOMENTS
    centred = sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform(), by_mass)
    starts = [sitk.Euler3DTransform(centred), sitk.Euler3DTransform(centred.GetCenter())]
    fits = [fit for start in starts if (fit := _fit(fixed, moving, start))]
    if not fits:
        raise RegistrationError("The PET and the MRI do not overlap. Check their voxel sizes.")
    return max(fits, key=lambda fit: fit.information)


def _as_blurred_as_pet(mri: Scan, fwhm_mm: float) -> Scan:
    grid = mri.volume.grid
    voxel = max(*grid.voxel_um, max(grid.extent_um) / _MOST_SIDE)
    coarse = grid.resampled(triple([voxel] * 3))
    data = blur(resample(mri.data, grid, coarse), SIGMA_PER_FWHM * 1000 * fwhm_mm / voxel)
    return Scan(data, mri.affine_of(coarse))


def _as_itk(scan: Scan) -> sitk.Image:
    image = sitk.GetImageFromArray(scan.data.T.astype(np.float32))
    spacing = np.linalg.norm(scan.affine_mm[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((scan.affine_mm[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(scan.affine_mm[:3, 3].tolist())
    return image


def _fit(fixed: sitk.Image, moving: sitk.Image, rigid: sitk.Euler3DTransform) -> PetFit | None:
    method = mutual_information(fixed, rigid, _SAMPLES)
    voxel = fixed.GetSpacing()[0]
    method.SetOptimizerAsRegularStepGradientDescent(voxel, voxel / 100, 80, 0.7, 1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([2 * voxel, 0])
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # ITK's way to say that the two do not overlap.
        return None
    return PetFit(matrix_of(rigid), -method.GetMetricValue())
