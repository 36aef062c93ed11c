"""`plaquemap view`: the image, its objects and the atlas in Neuroglancer."""

import threading
import webbrowser
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.geometry import Box
from plaquemap.core.places import PlaceLike
from plaquemap.core.series import Series, Slide
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun
from plaquemap.formats.images import open_image
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.registration_folder import read_carried_atlas
from plaquemap.formats.result_tables import read_objects, read_regions
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.store import open_store
from plaquemap.store.inputs import InputPath, reach

if TYPE_CHECKING:
    from plaquemap.viewer.scene import Scene

_COLUMNS = ["id", "z_um", "y_um", "x_um", "diameter_um", "score", "max_intensity"]


@dataclass(frozen=True)
class View:
    """It is served for as long as this object is kept."""

    url: str
    viewer: Any
    """Neuroglancer's own `Viewer`, to script."""


@ending_on_outage()
def view(
    out: PlaceLike,
    *,
    slide: str | None = None,
    port: int = 0,
    browser: bool = True,
    wait: bool = False,
) -> View:
    """Serve the result of `run`, from a folder or a bucket, to this machine only.

    Of a series, it shows one `slide`, by default the middle one.
    `port` 0 takes a free one. `wait` goes on serving until Ctrl-C.
    """
    if not find_spec("neuroglancer"):
        raise InputError("`view` needs the view extra. Install it: pip install 'plaquemap[view]'")
    from plaquemap.viewer.scene import Scene
    from plaquemap.viewer.server import Site

    root = reach(out).absolute()
    run, image = FinishedRun.read(root), layout.IMAGE
    if isinstance(run.inputs, Series):
        chosen = _choose_slide(run.inputs, slide)
        image += f"/{chosen.name}" * (len(run.inputs.all_slides) > 1)
        site = Site(port)
        scene = Scene(PlanePyramid(open_store(root), image).grid(), "yx", site.files, site.made)
        scene.add_slide(chosen.marker)
        scene.add_outlines(chosen.marker, "objects")
    elif slide:
        raise InputError(f"{root} holds a 3D image. Leave out --slide.")
    else:
        site = Site(port)
        scene = Scene(run.working_grid, "zyx", site.files, site.made)
        _add_volume(scene, run, root)
    viewer = site.show(scene, root / image)
    shown = View(viewer.get_viewer_url(), viewer)
    if wait:
        print(f"{shown.url}\nCtrl-C stops the viewer.", flush=True)
    if browser:
        webbrowser.open(shown.url)
    if wait:
        threading.Event().wait()
    return shown


def _choose_slide(series: Series, name: str | None) -> Slide:
    by_name = {slide.name: slide for slide in series.all_slides}
    if name is not None and name not in by_name:
        raise InputError(f"There is no slide {name!r:.80}. Give a `section` of sections.csv.")
    return by_name[name] if name else series.slides[len(series.slides) // 2]


def _add_volume(scene: Scene, run: FinishedRun, root: InputPath) -> None:
    markers, store = list(run.inputs.markers), open_store(root)
    level = layout.level_count(run.working_grid) - 1
    whole = Box.of(run.working_grid.coarsened(2**level).shape)
    for marker in markers:
        objects, channel = read_objects(root, marker, _COLUMNS), layout.channel_of(marker, markers)
        coarse = Pyramid(store, layout.IMAGE, channel).read(whole, level)
        low, high = np.percentile(coarse, [1, 99.9])
        high = np.nanmax([high, objects["max_intensity"].median(), low + 1])
        scene.add_channel(marker, channel, low, high)
        scene.add_outlines(marker, layout.labels_prefix(marker, markers).rpartition("/")[2])
        scene.add_centres(marker, objects)
    if run.settings["atlas"]:
        annotation = read_carried_atlas(store, layout.REGISTRATION).annotation
        if run.settings.get("annotation"):
            edited = open_image(root / layout.EDITED_ANNOTATION)
            annotation = replace(annotation, data=edited.read(Box.of(edited.shape)))
        scene.add_atlas(annotation, read_regions(root))
