"""`plaquemap view`: the image, its objects and the atlas in Neuroglancer."""

import secrets
import threading
import webbrowser
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.geometry import Box
from plaquemap.core.places import PlaceLike
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.registration_folder import read_carried_atlas
from plaquemap.formats.result_tables import read_objects, read_regions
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
def view(out: PlaceLike, *, port: int = 0, browser: bool = True, wait: bool = False) -> View:
    """Serve the result of `run`, from a folder or a bucket, to this machine only.

    `port` 0 takes a free one. `wait` goes on serving until Ctrl-C.
    """
    if not find_spec("neuroglancer"):
        raise InputError("`view` needs the view extra. Install it: pip install 'plaquemap[view]'")
    from plaquemap.viewer.scene import Scene
    from plaquemap.viewer.server import Site

    root = reach(out).absolute()
    run = FinishedRun.read(root)
    site = Site(port, secrets.token_hex(20))
    scene = Scene(run.working_grid, "zyx", site.files, site.made)
    _add_volume(scene, run, root)
    viewer = site.show(scene, root / layout.IMAGE)
    shown = View(viewer.get_viewer_url(), viewer)
    if wait:
        print(f"{shown.url}\nCtrl-C stops the viewer.", flush=True)
    if browser:
        webbrowser.open(shown.url)
    if wait:
        threading.Event().wait()
    return shown


def _add_volume(scene: "Scene", run: FinishedRun, root: InputPath) -> None:
    from plaquemap.viewer.scene import Stain

    markers, store = list(run.inputs.markers), open_store(root)
    level = layout.level_count(run.working_grid) - 1
    whole = Box.of(run.working_grid.coarsened(2**level).shape)
    for marker in markers:
        own, channel = read_objects(root, marker, _COLUMNS), layout.channel_of(marker, markers)
        low, high = np.percentile(
            Pyramid(store, layout.IMAGE, channel).read(whole, level), [1, 99.9]
        )
        high = max(high, own["max_intensity"].median() if len(own) else high, low + 1)
        labels = layout.labels_prefix(marker, markers).removeprefix(f"{layout.IMAGE}/")
        scene.add_stain(Stain(marker, labels, own, (low, high)), channel)
    if run.settings["atlas"]:
        annotation = read_carried_atlas(store, layout.REGISTRATION).annotation
        scene.add_atlas(annotation, read_regions(root))
