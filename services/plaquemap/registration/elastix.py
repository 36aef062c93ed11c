"""The two elastix stages: affine, then B-spline with a rigidity penalty (Chen 2023, 2.6).

elastix is given both brains at the size of a mouse's, in mm, so one set of parameters suits every
species. It runs on one thread: with more, its sums and so its results depend on their number.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid
from plaquemap.registration.brain import Brain

_BRAIN_SIZE = 8.0
_COMMON: dict[str, Any] = {
    "FixedImagePyramid": "FixedRecursiveImagePyramid",
    "MovingImagePyramid": "MovingRecursiveImagePyramid",
    "Interpolator": "LinearInterpolator",
    "ResampleInterpolator": "FinalLinearInterpolator",
    "Resampler": "DefaultResampler",
    "Optimizer": "AdaptiveStochasticGradientDescent",
    "ASGDParameterEstimationMethod": "DisplacementDistribution",
    "NumberOfSamplesForExactGradient": 20_000,
    "ImageSampler": "RandomSparseMask",
    "NewSamplesEveryIteration": "true",
    "NumberOfHistogramBins": 32,
    "RequiredRatioOfValidSamples": 0.05,
    "HowToCombineTransforms": "Compose",
    "UseMultiThreadingForMetrics": "false",
    "WriteResultImage": "false",
}
_AFFINE = _COMMON | {
    "Registration": "MultiResolutionRegistration",
    "Transform": "AffineTransform",
    "Metric": "AdvancedMattesMutualInformation",
    "AutomaticScalesEstimation": "true",
    # Longer steps can leave a good start for a false optimum, if the contrasts differ much.
    "MaximumStepLength": 0.1,
    "NumberOfResolutions": 2,
    "MaximumNumberOfIterations": 100,
    "NumberOfSpatialSamples": 1024,
}
_BSPLINE = _COMMON | {
    "Registration": "MultiMetricMultiResolutionRegistration",
    "Transform": "RecursiveBSplineTransform",
    "Metric": ("AdvancedMattesMutualInformation", "TransformRigidityPenalty"),
    "Metric1Weight": 2.0,
    "UseFixedRigidityImage": "false",
    "UseMovingRigidityImage": "false",
    # The penalty's cost goes by control points and steps, so there are few of both, and each step
    # sees many voxels. A finer grid fitted real brains no better.
    "FinalGridSpacingInPhysicalUnits": 1.4,
    "NumberOfResolutions": 2,
    "MaximumNumberOfIterations": (45, 30),
    "NumberOfSpatialSamples": (3072, 6144),
}
_FREE_FORM = _COMMON | {
    "Registration": "MultiResolutionRegistration",
    "Transform": "RecursiveBSplineTransform",
    "Metric": "AdvancedMattesMutualInformation",
    "Optimizer": "QuasiNewtonLBFGS",
    "NewSamplesEveryIteration": "false",
    "NumberOfResolutions": 1,
    "MaximumNumberOfIterations": 20,
    "NumberOfSpatialSamples": 30_000,
}


class LostOverlap(Exception):
    """The brains drifted so far apart that elastix stopped."""


@dataclass(frozen=True)
class Task:
    sample: Brain
    target: Brain
    affine: np.ndarray
    """Where to start: (4, 4) from the sample to the target, in µm."""
    compared: np.ndarray
    """The sample's voxels that have a say."""

    @property
    def units_um(self) -> tuple[float, float]:
        """The length that elastix sees as 1, in the sample and in the target."""
        unit = self.target.size_um / _BRAIN_SIZE
        return unit / np.cbrt(np.linalg.det(self.affine)), unit

    @property
    def scaled_affine(self) -> np.ndarray:
        """`affine` in elastix's units and in its order of axes, which is x, y, z."""
        sample_unit, target_unit = self.units_um
        return _swap_axes(self.affine) * ([sample_unit] * 3 + [1]) / np.c_[[target_unit] * 3 + [1]]


def fit_affine(task: Task) -> np.ndarray:
    """A better `task.affine`."""
    found = _run(task, _AFFINE)
    values, centre = found["TransformParameters"], found["CenterOfRotationPoint"]
    step = np.eye(4)
    step[:3, :3] = values[:9].reshape(3, 3)
    step[:3, 3] = (values[9:] + centre - step[:3, :3] @ centre) * task.units_um[1]
    return _swap_axes(step) @ task.affine


def fit_bspline(task: Task, grid: Grid) -> Mapping:
    """`task.affine` with the displacement that it still lacks, sampled on `grid`."""
    return _as_mapping(task, _run(task, _BSPLINE), grid)


def fit_free_form(task: Task, grid: Grid, control_points: int) -> Mapping:
    """Likewise, with that many control points along each axis, and no penalty."""
    extent = np.array(task.sample.grid.extent_um) / task.units_um[0]
    # A cubic spline has three more points than gaps over the image, which must just fit in.
    spacing = 1.001 * extent[::-1] / (control_points - 3)
    settings = _FREE_FORM | {"FinalGridSpacingInPhysicalUnits": spacing}
    return _as_mapping(task, _run(task, settings), grid)


def _as_mapping(task: Task, found: dict[str, np.ndarray], grid: Grid) -> Mapping:
    spline = sitk.BSplineTransform(3)
    layout = ("GridSize", "GridOrigin", "GridSpacing", "GridDirection")
    spline.SetFixedParameters(np.concatenate([found[key] for key in layout]).tolist())
    spline.SetParameters(found["TransformParameters"].tolist())
    # The spline follows the affine, so it is read on the grid as the affine lays it.
    sample_unit, target_unit = task.units_um
    linear, shift = task.scaled_affine[:3, :3], task.scaled_affine[:3, 3]
    field = sitk.TransformToDisplacementFieldFilter()
    field.SetNumberOfThreads(1)
    field.SetSize(grid.shape[::-1])
    field.SetOutputOrigin((linear @ grid.origin_um[::-1] / sample_unit + shift).tolist())
    field.SetOutputSpacing([length / sample_unit for length in grid.voxel_um[::-1]])
    field.SetOutputDirection(linear.ravel().tolist())
    vectors = sitk.GetArrayFromImage(field.Execute(spline)) * target_unit
    return Mapping(task.affine, np.moveaxis(vectors, -1, 0)[::-1].astype(np.float32), grid)


def _run(task: Task, settings: dict[str, Any]) -> dict[str, np.ndarray]:
    sample_unit, target_unit = task.units_um
    method = sitk.ElastixImageFilter()
    method.SetFixedImage(_image(task.sample.image, task.sample.grid, sample_unit))
    method.SetFixedMask(_image(task.compared.astype(np.uint8), task.sample.grid, sample_unit))
    method.SetMovingImage(_image(task.target.image, task.target.grid, target_unit))
    method.SetParameterMap(_as_text(settings))
    method.SetNumberOfThreads(1)
    method.LogToConsoleOff()
    with tempfile.TemporaryDirectory(prefix="plaquemap-") as folder:
        start = str(Path(folder, "start.txt"))
        method.WriteParameterFile(_as_text(_initial(task.scaled_affine)), start)
        method.SetInitialTransformParameterFileName(start)
        method.RemoveOutputDirectory()
        try:
            method.Execute()
        except RuntimeError as error:
            raise LostOverlap(str(error)) from error
    found = method.GetTransformParameterMaps()[-1]
    wanted = ("TransformParameters", "CenterOfRotationPoint", "Grid")
    return {key: np.array(found[key], float) for key in found if key.startswith(wanted)}


def _image(array: np.ndarray, grid: Grid, unit_um: float) -> sitk.Image:
    image = sitk.GetImageFromArray(array)
    image.SetSpacing([length / unit_um for length in grid.voxel_um[::-1]])
    image.SetOrigin([length / unit_um for length in grid.origin_um[::-1]])
    return image


def _as_text(parameters: dict[str, Any]) -> dict[str, list[str]]:
    return {key: [str(v) for v in np.ravel(value)] for key, value in parameters.items()}


def _initial(affine: np.ndarray) -> dict[str, Any]:
    return {
        "Transform": "AffineTransform",
        "NumberOfParameters": 12,
        "TransformParameters": [*affine[:3, :3].ravel(), *affine[:3, 3]],
        "CenterOfRotationPoint": (0, 0, 0),
        "HowToCombineTransforms": "Compose",
    }


def _swap_axes(affine: np.ndarray) -> np.ndarray:
    return affine[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
