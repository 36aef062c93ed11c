"""Where things lie in a run's output folder, and how its images are cut."""

import math
from collections.abc import Sequence

from plaquemap.core.geometry import Grid

FORMAT_VERSION = 1
IMAGE, FULL_IMAGE = "image.ome.zarr", "image_full.ome.zarr"
LABELS = f"{IMAGE}/labels"
REGISTRATION = "registration"
REGISTRATION_FILES = (
    "overlay.png",
    "quality.json",
    "transforms.npz",
    "annotation.nii.gz",
    "hemispheres.nii.gz",
    "spaces.json",
)
"""In the order of writing: a folder with the last is whole, and passed the quality gate."""
EDITED_ANNOTATION = "annotation_edited.nii.gz"
REPORT, RUN_RECORD = "report.html", "run.json"
POSITIONS, SEAMS = "positions.csv", "seams.csv"
THICK_SECTIONS, CUT_FACES = "sections.csv", "cut_faces.csv"
ASSEMBLY = "assembly"
"""The name and the role of the last step that assembles a raw sample."""
STUDY_RECORD = "compare.json"

SHARD = (32, 512, 512)
BOX_LEVELS = 3
"""This many levels are written along with each box, from memory."""


def section_role(number: int) -> str:
    return f"section/{number}"


def level_count(grid: Grid) -> int:
    return max(BOX_LEVELS, 1 + math.ceil(math.log2(max(grid.shape) / 256)))


def image_keys(prefix: str, grid: Grid) -> list[str]:
    """The parts of an image, without the labels that a user may have added to it."""
    return [f"{prefix}/zarr.json", *(f"{prefix}/{level}" for level in range(level_count(grid)))]


def labels_prefix(marker: str, markers: Sequence[str]) -> str:
    return f"{LABELS}/objects" if len(markers) == 1 else f"{LABELS}/objects_{marker}"


def channel_of(marker: str, markers: Sequence[str]) -> int | None:
    return markers.index(marker) if len(markers) > 1 else None


def quantity_keys(markers: Sequence[str], with_atlas: bool) -> list[str]:
    """The tables and maps."""
    keys = ["objects.parquet", "objects.csv", "summary.csv", "depth.csv"]
    if with_atlas:
        keys += ["regions.csv", "coverage.nii.gz", *(load_key(m, markers) for m in markers)]
    return keys


def coverage_key(marker: str, markers: Sequence[str]) -> str:
    """On sections, each marker has its own."""
    return "coverage.nii.gz" if len(markers) == 1 else f"coverage_{marker}.nii.gz"


def load_key(marker: str, markers: Sequence[str]) -> str:
    return "load.nii.gz" if len(markers) == 1 else f"load_{marker}.nii.gz"
