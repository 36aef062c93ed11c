"""Reading landmark pairs, an edited annotation and an exclusion mask."""

import numpy as np

from plaquemap.core.atlas import Atlas
from plaquemap.core.corrections import Corrections, Drawing
from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.geometry import Grid
from plaquemap.core.messages import Job
from plaquemap.core.places import Place
from plaquemap.formats import layout
from plaquemap.formats.delimited import read_delimited
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader, spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.registration_folder import space_of_job
from plaquemap.formats.spaces import read_into
from plaquemap.store.inputs import reach

MOST_LANDMARKS = 200
_COLUMNS = [f"{side}{axis}_um" for side in ("", "atlas_") for axis in "zyx"]


def describe_corrections(job: Job, atlas: Atlas | None) -> Corrections:
    """Each is read whole, so that a mistake in one does not cost an earlier result."""
    settings = job.settings
    pairs, annotation, mask = [], _drawing(settings.annotation), _drawing(settings.exclude_mask)
    if atlas and settings.landmarks:
        pairs = _read_landmarks(settings.landmarks, job.sample.grid, atlas.grid).tolist()
    if atlas and annotation:
        read_annotation(annotation, job, atlas)
    if mask:
        read_mask(mask, job)
    return Corrections(landmarks=pairs, annotation=annotation, exclude_mask=mask)


def read_annotation(drawing: Drawing, job: Job, atlas: Atlas) -> np.ndarray:
    labels = _read_over(drawing, job)
    known = [0, *(structure.id for structure in atlas.structures)]
    if (foreign := np.setdiff1d(labels, known)).size:
        raise InputError(
            f"{drawing.path} holds {foreign.size:,} ids that are not in the atlas, such as "
            f"{foreign[0]}. Paint with the atlas's ids, in an editor that keeps 32 bits, as "
            "napari does."
        )
    if not labels.any():
        raise InputError(f"{drawing.path} is empty. Edit a copy of registration/annotation.nii.gz.")
    return labels.astype(np.uint32)


def read_mask(drawing: Drawing, job: Job) -> np.ndarray:
    mask = _read_over(drawing, job) > 0
    if mask.all():
        raise InputError(f"{drawing.path} masks everything. Set what is to be measured to 0.")
    return mask


def _drawing(place: Place | None) -> Drawing | None:
    if place is None:
        return None
    source = _open(place.absolute())
    return Drawing(path=source.path, fingerprint=source.fingerprint())


def _open(place: Place) -> Reader:
    source = open_image(place, 0)
    if source.channels > 1:
        raise InputError(f"{place} has {source.channels} channels. Save it as one of labels.")
    return source


def _read_over(drawing: Drawing, job: Job) -> np.ndarray:
    source = _open(drawing.path)
    # Labels that were painted over a level of image.ome.zarr are saved without a voxel size.
    levels = (job.grid.coarsened(2**level) for level in range(layout.level_count(job.grid)))
    painted_um = {level.shape: level.voxel_um for level in levels}.get(source.shape)
    sample = space_of_job(job)
    if not (
        painted_um or source.voxel_um or source.shape in (sample.grid.shape, job.sample.grid.shape)
    ):
        raise InputError(
            f"{source.path} has {spell_shape(source.shape)} voxels and states no voxel size. "
            f"Draw it over the input, a level of {layout.IMAGE} or registration/annotation.nii.gz."
        )
    drawn = read_into(sample, source, min(sample.grid.voxel_um), True, painted_um, None)
    if source.fingerprint() != drawing.fingerprint:
        raise InputChangedError(drawing.path)
    centres = sample.grid.to_um(np.arange(max(sample.grid.shape))[:, None])
    nearest = np.rint(drawn.grid.to_index(centres)).clip(0, np.subtract(drawn.grid.shape, 1))
    return drawn.data[
        np.ix_(*(nearest[:n, a].astype(int) for a, n in enumerate(sample.grid.shape)))
    ]


def _read_landmarks(place: Place, sample: Grid, atlas: Grid) -> np.ndarray:
    table = read_delimited(reach(place), _COLUMNS)
    if not 1 <= len(table.lines) <= MOST_LANDMARKS:
        raise InputError(f"{place} has {len(table.lines):,} landmarks. Give 1 to {MOST_LANDMARKS}.")
    pairs = np.stack([table.numbers(name) for name in _COLUMNS], axis=1).reshape(-1, 2, 3)
    for side, (name, grid) in enumerate({"sample": sample, "atlas": atlas}.items()):
        at = grid.to_index(pairs[:, side])
        if (beyond := ((at < -1) | (at > grid.shape)).any(axis=1)).any():
            raise InputError(
                f"{place}: landmark {beyond.argmax() + 1} lies outside the {name}, which spans "
                f"{spell_um(grid.extent_um)}. Give z, y and x in µm."
            )
    return pairs
