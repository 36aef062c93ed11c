"""The registration of Vandenberghe et al. 2018 (2.2.2): rigid, affine, then free-form."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from plaquemap.core.alignment import Alignment
from plaquemap.core.geometry import Volume
from plaquemap.registration.brain import Brain
from plaquemap.registration.elastix import LostOverlap, Task, fit_free_form
from plaquemap.registration.fit import Fit, prepare_in_asr
from plaquemap.registration.mappings import affine_mapping, invert, turn_back
from plaquemap.registration.quality import assess, find_problem

_CONTROL_POINTS = 10
_SAMPLES = 8000
_FIELD_COARSENING = 2


def register_free_form(
    image: Volume, tissue: np.ndarray, target: Volume, target_tissue: np.ndarray
) -> Fit:
    """Like `register_images`, but both brains must be whole and lie roughly as they claim."""
    sample, into_sample = prepare_in_asr(image, tissue, "sample")
    model, into_model = prepare_in_asr(target, target_tissue, "target")
    try:
        affine = _affine(_as_itk(sample), _as_itk(model))
        task = Task(sample, model, affine, np.ones_like(sample.mask))
        forth = fit_free_form(task, sample.grid.coarsened(_FIELD_COARSENING), _CONTROL_POINTS)
        quality = assess(sample, model, forth)
    except RuntimeError, LostOverlap:  # Each library's way to say that the two drifted apart.
        forth = affine_mapping(np.eye(4))
        quality = replace(assess(sample, model, forth), agreement=0.0)
    alignment = turn_back(Alignment(forth, invert(forth, model.grid)), into_sample, into_model)
    return Fit(alignment, quality, find_problem(quality))


def _as_itk(brain: Brain) -> sitk.Image:
    """With our axes as ITK's x, y and z, and in mm, which its optimisers' steps assume."""
    image = sitk.GetImageFromArray(brain.image.T.astype(np.float32))
    image.SetSpacing([length / 1000 for length in brain.grid.voxel_um])
    image.SetOrigin([length / 1000 for length in brain.grid.origin_um])
    return image


def _affine(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    rigid = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform())
    )
    method = mutual_information(fixed, rigid, _SAMPLES)
    method.SetOptimizerAsPowell(numberOfIterations=4, maximumLineIterations=10, stepLength=0.2)
    method.SetOptimizerScalesFromPhysicalShift()
    method.Execute(fixed, moving)

    affine = sitk.AffineTransform(rigid.GetMatrix(), rigid.GetTranslation(), rigid.GetCenter())
    method = mutual_information(fixed, affine, _SAMPLES)
    method.SetOptimizerAsRegularStepGradientDescent(0.05, 1e-4, 100)
    method.SetOptimizerScalesFromPhysicalShift()
    method.Execute(fixed, moving)
    matrix = matrix_of(affine)
    matrix[:3, 3] *= 1000
    return matrix


def matrix_of(transform: sitk.AffineTransform | sitk.Euler3DTransform) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0, 0, 0))
    return matrix


def mutual_information(
    fixed: sitk.Image, transform: sitk.Transform, samples: int
) -> sitk.ImageRegistrationMethod:
    """On one thread, since the sums and so the result would depend on their number."""
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, samples / fixed.GetNumberOfPixels()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetInitialTransform(transform, inPlace=True)
    return method
