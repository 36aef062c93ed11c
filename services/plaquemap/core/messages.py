"""What a stage is told. Messages name objects in the store and carry no pixels."""

import hashlib
import math
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from plaquemap.core.corrections import Corrections
from plaquemap.core.geometry import Box, Grid, Shape, ceil_div, triple
from plaquemap.core.levels import overview_level
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.series import MarkerModel, Series, Slide, SlideLevels
from plaquemap.core.settings import Settings
from plaquemap.core.tiling import Tiling

Action = Literal[
    "ingest.lay_out",
    "ingest.copy_box",
    "ingest.finish",
    "ingest.shrink_reference",
    "ingest.finish_reference",
    "preprocess.outline_tissue",
    "preprocess.survey",
    "register.register_sample",
    "register.series.place_series",
    "detect.detect_block",
    "postprocess.merge",
    "postprocess.label_block",
    "postprocess.finish",
    "stats.quantify_sample",
    "ingest.tiles.lay_out",
    "ingest.tiles.shrink_tile",
    "ingest.tiles.measure_seams",
    "ingest.tiles.place_tiles",
    "ingest.tiles.fuse",
    "ingest.tiles.sum_up",
    "ingest.sections.survey",
    "ingest.sections.match_faces",
    "ingest.sections.join",
    "ingest.slides.stitch",
    "ingest.slides.copy_box",
    "ingest.slides.finish",
    "preprocess.slides.outline_tissue",
    "detect.slides.detect_block",
    "postprocess.slides.merge",
    "postprocess.slides.label_block",
    "postprocess.slides.finish",
    "stats.slides.quantify_series",
    "stats.slides.report_series",
    "register.photographs.learn_colours",
    "register.photographs.outline_photographs",
    "register.photographs.stack_photographs",
    "register.photographs.prepare_mri",
    "register.blockface.align_block",
    "register.blockface.align_section",
    "register.blockface.place_sections",
    "register.blockface.align_pet",
    "stats.blockface.check_masks",
    "stats.blockface.correlate_pet",
]
"""A service, perhaps a topic, and a function of the module stages/<service>[_<topic>].py."""


@dataclass(frozen=True)
class Cut:
    """The boxes that `Box.split` cuts a volume into, by number and without making them all."""

    shape: Shape
    unit: Shape

    def __len__(self) -> int:
        return math.prod(ceil_div(self.shape, self.unit))

    def box(self, number: int) -> Box:
        _, rows, columns = ceil_div(self.shape, self.unit)
        place = number // (rows * columns), number // columns % rows, number % columns
        return self._from(triple(n * side for n, side in zip(place, self.unit, strict=True)))

    def __contains__(self, box: Box) -> bool:
        axes = zip(box.start, self.unit, self.shape, strict=True)
        on_lattice = all(first in range(0, end, side) for first, side, end in axes)
        return on_lattice and box == self._from(box.start)

    def _from(self, start: Shape) -> Box:
        axes = zip(start, self.unit, self.shape, strict=True)
        return Box(start, triple(min(first + side, end) for first, side, end in axes))


class Job(BaseModel):
    """One sample, with everything about it that was settled before the work began."""

    model_config = ConfigDict(frozen=True)

    sample: Sample
    settings: Settings
    grid: Grid
    """The working grid, at the model's voxel size."""
    dtype: str
    block_shape: Shape
    model_sha256: str
    atlas_fingerprint: str | None = None
    corrections: Corrections = Corrections()
    notes: tuple[str, ...]
    """What a reader of the results must know."""
    state: Literal["arriving", "unassembled", "settled"] = "settled"
    """Until raw tiles have all arrived and been assembled, the grids' shapes are estimates."""

    def source_grid(self, channel: Channel) -> Grid:
        """The grid that ingest finds a channel on. Raw tiles are assembled on the working grid."""
        return self.grid if self.sample.acquisition else channel.grid

    @property
    def tiling(self) -> Tiling:
        return Tiling.of(self.grid.shape)

    @property
    def overview_factor(self) -> int:
        return 2 ** overview_level(self.grid)

    @property
    def overview(self) -> Grid:
        return self.grid.coarsened(self.overview_factor)

    @property
    def cut(self) -> Cut:
        return Cut(self.grid.shape, self.block_shape)

    @property
    def blocks(self) -> list[Box]:
        return list(Box.of(self.grid.shape).split(self.block_shape))


class SeriesJob(BaseModel):
    """The same for stained sections."""

    model_config = ConfigDict(frozen=True)

    series: Series
    settings: Settings
    one_slide: bool
    models: dict[str, MarkerModel]
    """By marker."""
    atlas_fingerprint: str | None = None
    notes: tuple[str, ...]

    @property
    def model_sha256(self) -> str:
        """That of the model if there is just one, and else of them all."""
        first, *others = dict.fromkeys(model.sha256 for _, model in sorted(self.models.items()))
        return hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first

    @property
    def pixel_um(self) -> float:
        """The size at which the first marker is segmented."""
        return self.models[self.series.slides[0].marker].pixel_um

    @property
    def is_normalised(self) -> bool:
        return self.settings.normalise != "none" and bool(self.series.probes)

    @property
    def pixels(self) -> int:
        """Of all slides, on their working grids."""
        return sum(math.prod(self.levels(s).working.shape) for s in self.series.all_slides)

    def levels(self, slide: Slide) -> SlideLevels:
        pixel_um = self.models[slide.marker].pixel_um
        return SlideLevels.of(slide.grid, pixel_um, self.settings.full_resolution)

    def only(self, slide: Slide) -> SeriesJob:
        """For the tasks of one slide, whose size must not grow with the series."""
        series = self.series.model_copy(
            update={"slides": (slide,), "controls": (), "photographs": ()}
        )
        settings = self.settings.model_copy(update={"slides": None})
        return self.model_copy(update={"series": series, "settings": settings})


class BaseTask(BaseModel):
    """A piece of work that is safe to do twice."""

    model_config = ConfigDict(frozen=True)

    action: Action
    folder: str
    """Where its step keeps things. The name holds the step's key."""
    inputs: dict[str, str]
    """The folders of earlier steps, by role."""
    box: Box | None = None

    @property
    def region(self) -> Box:
        assert self.box is not None
        return self.box

    @property
    def scratch(self) -> str:
        """A prefix that is emptied when the step is done."""
        return f"{self.folder}/scratch"

    def part(self, kind: str, box: Box | None = None) -> str:
        """The key of what one box, by default this task's, hands to a later phase."""
        return f"{self.scratch}/{kind}/{(box or self.region).name}.npz"


class Task(BaseTask):
    job: Job
    marker: str = ""
    full_resolution: bool = False
    shares: int = 1
    """For work on raw tiles, among how many boxes along x it is divided."""


class SeriesTask(BaseTask):
    job: SeriesJob

    @property
    def slide(self) -> Slide:
        """That of a task which is about one."""
        [slide] = self.job.series.slides
        return slide
