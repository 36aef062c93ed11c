"""The registration of Vandenberghe et al. 2018 (2.2.2): rigid, affine, then free-form."""

import numpy as np
import SimpleITK as sitk

from plaquemap.core.alignment import Alignment, Mapping
from plaquemap.core.geometry import Grid, Volume
from plaquemap.registration.brain import Brain
from plaquemap.registration.fit import Fit, prepare_in_asr
from plaquemap.registration.mappings import affine_mapping, invert, turn_back
from plaquemap.registration.quality import assess, find_problem

_CONTROL_POINTS, _SPLINE_ORDER = 10, 3
_SAMPLES = 30_000
_FIELD_COARSENING = 2


def register_free_form(
    image: Volume, tissue: np.ndarray, target: Volume, target_tissue: np.ndarray
) -> Fit:
    """Like `register_images`, but both brains must be whole and lie roughly as they claim."""
    sample, into_sample = prepare_in_asr(image, tissue, "sample")
    model, into_model = prepare_in_asr(target, target_tissue, "target")
    grid = model.grid.coarsened(_FIELD_COARSENING)
    try:
        back = _fit(_as_itk(model), _as_itk(sample), grid)
    except RuntimeError:  # The two drifted apart, and the quality of no fit will say so.
        back = affine_mapping(np.eye(4))
    forth = invert(back, sample.grid)
    quality = assess(sample, model, forth)
    alignment = turn_back(Alignment(forth, back), into_sample, into_model)
    return Fit(alignment, quality, find_problem(quality))


def _as_itk(brain: Brain) -> sitk.Image:
    """With our axes as ITK's x, y and z, and in mm, which its optimisers' steps assume."""
    image = sitk.GetImageFromArray(brain.image.T.astype(np.float32))
    image.SetSpacing([length / 1000 for length in brain.grid.voxel_um])
    image.SetOrigin([length / 1000 for length in brain.grid.origin_um])
    return image


def _fit(fixed: sitk.Image, moving: sitk.Image, grid: Grid) -> Mapping:
    rigid = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform())
    )
    method = _method(fixed, rigid)
    method.SetOptimizerAsPowell(numberOfIterations=4, maximumLineIterations=10, stepLength=0.2)
    method.SetOptimizerScalesFromPhysicalShift()
    method.Execute(fixed, moving)

    affine = sitk.AffineTransform(rigid.GetMatrix(), rigid.GetTranslation(), rigid.GetCenter())
    method = _method(fixed, affine)
    method.SetOptimizerAsRegularStepGradientDescent(0.05, 1e-4, 100)
    method.SetOptimizerScalesFromPhysicalShift()
    method.Execute(fixed, moving)

    spline = sitk.BSplineTransformInitializer(fixed, [_CONTROL_POINTS - _SPLINE_ORDER] * 3)
    method = _method(fixed, spline)
    method.SetMovingInitialTransform(affine)
    method.SetOptimizerAsLBFGSB(numberOfIterations=20)
    method.Execute(fixed, moving)
    return _as_mapping(affine, spline, grid)


def _method(fixed: sitk.Image, transform: sitk.Transform) -> sitk.ImageRegistrationMethod:
    """On one thread, since the sums and so the result would depend on their number."""
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES / fixed.GetNumberOfPixels()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetInitialTransform(transform, inPlace=True)
    return method


def _as_mapping(affine: sitk.AffineTransform, spline: sitk.Transform, grid: Grid) -> Mapping:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(affine.GetMatrix(), (3, 3))
    matrix[:3, 3] = np.multiply(affine.TransformPoint((0, 0, 0)), 1000)
    origin, spacing = (np.divide(v, 1000).tolist() for v in (grid.origin_um, grid.voxel_um))
    field = sitk.TransformToDisplacementField(
        spline, sitk.sitkVectorFloat64, grid.shape, origin, spacing
    )
    # The spline comes before the affine, which so turns its displacements too.
    displacement_um = sitk.GetArrayFromImage(field) @ matrix[:3, :3].T * 1000
    return Mapping(matrix, displacement_um.T.astype(np.float32), grid)
