"""The XML of a BigDataViewer data set: its views, and the HDF5 files that hold them."""

import functools
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.formats.images.reader import refuse_time_series
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.formats.nested import parse_xml
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath

MAX_BYTES = 32 * 2**20
_MOST_SKEW = 1e-3


@dataclass(frozen=True)
class View:
    setup: int
    time: int
    tile: int
    channel: int
    start_px: Vector
    voxel_um: Vector | None


@dataclass(frozen=True)
class DataSet:
    files: list[str]
    """Beside the XML: the main one, then any partitions."""
    views: list[View]


def read_data_set(path: InputPath) -> DataSet:
    """Use it within `naming_damage`."""
    root = parse_xml(read_text(path, MAX_BYTES))
    loader = root.find("SequenceDescription/ImageLoader")
    if loader is None or loader.get("format") != "bdv.hdf5":
        raise InputError(
            f"{path} does not describe BigDataViewer images in HDF5. Save them as XML/HDF5, "
            "or as OME-Zarr."
        )
    named = [*loader.findall("hdf5"), *loader.findall("partition/path")]
    files = [_beside(path, root.findtext("BasePath", "."), node.text or "") for node in named]
    registrations = root.findall("ViewRegistrations/ViewRegistration")
    refuse_time_series(path, len({node.get("timepoint") for node in registrations}))
    by_setup = {int(node.attrib["setup"]): node for node in registrations}
    setups = root.findall("SequenceDescription/ViewSetups/ViewSetup")
    for kind in "angle", "illumination":
        if len({setup.findtext(f"attributes/{kind}") for setup in setups}) > 1:
            raise InputError(f"{path} holds views of more than one {kind}. Fuse them first.")
    views = [_view(path, setup, by_setup[int(setup.findtext("id", ""))]) for setup in setups]
    if len({(view.tile, view.channel) for view in views}) < len(views):
        raise InputError(f"{path} has several views of one tile and channel. Keep one of each.")
    return DataSet(files, views)


def _beside(path: InputPath, base: str, name: str) -> str:
    parts = PurePosixPath(base.strip(), name.strip()).parts
    if len(parts) != 1 or parts[0] == "..":
        raise InputError(
            f"{path} keeps its pixels in another folder, in {'/'.join(parts)!r:.100}. "
            "Put that file beside it, and name it there without a folder."
        )
    return parts[0]


def _view(path: InputPath, setup: Element, registration: Element) -> View:
    steps = (np.array((node.text or "").split(), float) for node in registration.iter("affine"))
    # The first in the file is applied last. Axes are x, y, z.
    affine = functools.reduce(
        np.matmul, (np.vstack([m.reshape(3, 4), [0, 0, 0, 1]]) for m in steps)
    )
    scale = np.diag(affine)[:3]
    if (scale <= 0).any() or not np.allclose(affine[:3, :3] / scale, np.eye(3), atol=_MOST_SKEW):
        raise InputError(
            f"{path} turns, mirrors or shears view {setup.findtext('id')}. Only shifts and scales "
            "are read: fuse the views in BigStitcher, or remove that transform."
        )
    sizes = setup.findtext("voxelSize/size", "0 0 0").split()[::-1]
    voxel_um = stated_voxel_um(sizes, [setup.findtext("voxelSize/unit", "").strip()] * 3)
    # Binning and a change of immersion are often recorded in the transform alone.
    agrees = voxel_um and np.ptp(np.log(scale[::-1] / voxel_um)) < 0.01
    return View(
        setup=int(setup.findtext("id", "")),
        time=int(registration.get("timepoint", "")),
        tile=int(setup.findtext("attributes/tile", "0")),
        channel=int(setup.findtext("attributes/channel", "0")),
        start_px=triple((affine[:3, 3] / scale)[::-1].tolist()),
        voxel_um=voxel_um if agrees else None,
    )
