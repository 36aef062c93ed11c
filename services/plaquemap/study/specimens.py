"""Opening each sample's files, and checking that the samples can be compared. No voxel is read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector, triple
from plaquemap.core.places import Place
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun, choose_marker, is_run
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader, naming_damage
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.study import Listed, locate
from plaquemap.store.inputs import InputPath, reach
from plaquemap.study.maps import Map
from plaquemap.study.settings import StudySettings

_ANATOMY_SIDE = 256


@dataclass(frozen=True)
class Specimen:
    """Its files are opened when they are needed, since a study can have too many to keep open."""

    listed: Listed
    path: InputPath
    study: InputPath
    settings: StudySettings
    run: FinishedRun | None

    @property
    def marker(self) -> str:
        assert self.run
        return choose_marker(list(self.run.inputs.markers), self.settings.marker)

    @property
    def in_atlas(self) -> bool:
        """Whether the maps that its run made in atlas space are used."""
        anew = self.listed.anatomy or self.settings.template in ("unbiased", "vandenberghe2018")
        return bool(self.run and self.run.settings["atlas"] and not anew)

    @property
    def has_anatomy(self) -> bool:
        return bool(self.listed.anatomy or (self.run and not self.in_atlas))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"{self.listed.where}: {error}") from None

    def deposit(self) -> Map:
        if self.run is None:
            source = _open_one(self.path)
            return Map(source, Grid(source.shape, _voxel_size(source, self.settings.voxel_size)))
        markers = list(self.run.inputs.markers)
        if self.run.is_sections and not self.in_atlas:
            raise InputError(
                "sections are compared in an atlas. Run them with --atlas and give no template or "
                "`anatomy`; or, for maps in MRI space, list each load map with its `coverage` "
                "and the MRI as `anatomy`."
            )
        if not self.in_atlas and self.run.settings.get("exclude_mask"):
            raise InputError(
                "its `exclude_mask` holds only in the maps of an atlas. Run it with --atlas, and "
                "give no template or `anatomy`."
            )
        if not self.in_atlas:
            labels = self.path / layout.labels_prefix(self.marker, markers)
            return Map(open_image(labels), self.run.working_grid)
        source = open_image(self.path / layout.load_key(self.marker, markers))
        return Map(source, Grid(source.shape, _voxel_size(source, None)))

    def orientation(self) -> str | None:
        if self.run:
            own = ATLAS_ORIENTATION if self.in_atlas else self.run.inputs.orientation
            return own or self.settings.orientation
        maps = filter(None, [self.deposit(), self.coverage(), self.anatomy()])
        stated = {map.source.orientation: map.source.path for map in maps if map.source.orientation}
        if len(stated) > 1:
            files = " and ".join(f"{path} is {code}" for code, path in stated.items())
            raise InputError(f"The files lie differently: {files}. Save them in one orientation.")
        return self.settings.orientation or next(iter(stated), None)

    def coverage(self) -> Map | None:
        if self.listed.coverage:
            return self._beside(_open_one(locate(self.study, self.listed.coverage)))
        if not (self.run and self.in_atlas):
            return None
        markers = list(self.run.inputs.markers) if self.run.is_sections else [self.marker]
        return self._beside(open_image(self.path / layout.coverage_key(self.marker, markers)))

    def anatomy(self) -> Map | None:
        if self.listed.anatomy:
            source = _open_one(locate(self.study, self.listed.anatomy))
        elif self.run and self.has_anatomy:
            channel = list(self.run.inputs.markers).index(self.marker)
            source = open_image(self.path / layout.IMAGE, channel)
        else:
            return None
        return self._beside(source.coarsest_with(_ANATOMY_SIDE))

    def _beside(self, source: Reader) -> Map:
        """An image of the same field of view as the deposit, at any voxel size."""
        grid = self.deposit().grid
        if source.shape == grid.shape and (self.settings.voxel_size or not source.voxel_um):
            return Map(source, grid)
        if source.voxel_um:
            own = Grid(source.shape, source.voxel_um, grid.resampled(source.voxel_um).origin_um)
            if same_extent(own, grid):
                return Map(source, own)
        raise InputError(
            f"{source.path} is not on the grid of {self.path}, which spans "
            f"{spell_um(grid.extent_um)}. Give it the same shape, or the same field of view and "
            "a stated voxel size."
        )


def open_specimens(
    study: InputPath, listed: Sequence[Listed], settings: StudySettings
) -> list[Specimen]:
    specimens = []
    for entry in listed:
        path = reach(locate(study, entry.path))
        with Specimen(entry, path, study, settings, None).named_in_errors(), naming_damage(path):
            run = FinishedRun.read(path) if is_run(path) else None
            specimens.append(Specimen(entry, path, study, settings, run))
            specimens[-1].deposit().source.verify()
            specimens[-1].orientation()
    refuse_unlike(specimens, "models", _model, "Run them all with one --model.")
    refuse_unlike(specimens, "pixel sizes", _pixel_size, "Scan them alike.")
    refuse_unlike(specimens, "markers", lambda s: s.run and s.marker, "Run them alike.")
    return specimens


def refuse_unlike(
    specimens: Sequence[Specimen], what: str, describe: Callable[[Specimen], object], cure: str
) -> None:
    first, usual = specimens[0], describe(specimens[0])
    for other in specimens[1:]:
        if (own := describe(other)) != usual:
            raise InputError(
                f"{other.listed.where}: the samples have different {what}. This one has {own}, "
                f"but {first.listed.row.sample} has {usual}. {cure}"
            )


def same_extent(one: Grid, other: Grid) -> bool:
    """Downsampling drops or pads up to a voxel, and voxel sizes are written rounded."""
    slack_um = np.maximum(one.voxel_um, other.voxel_um) + 0.005 * np.array(one.extent_um)
    return bool((abs(np.subtract(one.extent_um, other.extent_um)) <= slack_um).all())


def _model(specimen: Specimen) -> str:
    return f"model {specimen.run.model_sha256[:12]}" if specimen.run else "another tool's mask"


def _pixel_size(specimen: Specimen) -> str | None:
    """What a segmenter marks on sections depends on it."""
    run = specimen.run
    return f"{run.working_grid.voxel_um[2]:.1g} µm" if run and run.is_sections else None


def _open_one(place: Place) -> Reader:
    source = open_image(place, 0)
    if source.channels > 1:
        raise InputError(f"{place} has {source.channels} channels. Save the one that counts alone.")
    return source


def _voxel_size(source: Reader, given: tuple[float, ...] | None) -> Vector:
    if given and len(given) == 2:
        if 1 not in source.shape:
            raise InputError(f"{source.path} is a 3D image. Give --voxel-size as Z Y X.")
        return triple(np.insert(given, source.shape.index(1), min(given)).tolist())
    if not (voxel_um := given or source.voxel_um):
        raise InputError(
            f"{source.path} does not state its voxel size. Give it in µm with --voxel-size [Z] Y X."
        )
    return triple(voxel_um)
