"""BrainGlobe atlases, by name or as a folder of version 2 or 3."""

import difflib
import hashlib
import json
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
import tifffile
from natsort import natsorted
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from plaquemap.core.atlas import ATLAS_ORIENTATION, LEFT, RIGHT, Atlas, Structure
from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.files import atomic_path
from plaquemap.core.geometry import Grid, Shape, Volume
from plaquemap.core.orientation import (
    parse_orientation,
    reorient,
    reorient_volume,
    split_at_midline,
)
from plaquemap.formats.atlases.names import MAX_NAMES_BYTES, read_structures
from plaquemap.formats.atlases.tree import unlisted_labels, with_unnamed
from plaquemap.formats.images.tiff_stack import read_stack
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import (
    InputPath,
    ObjectPath,
    reach,
)

_V2_INDEX, _V3_INDEX = "metadata.json", "manifest.json"
_Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Metadata(BaseModel):
    name: str
    symmetric: bool
    resolution: tuple[_Length, _Length, _Length]
    shape: Shape
    orientation: Annotated[str, AfterValidator(parse_orientation)]


class _Part(BaseModel):
    location: str


class _AnnotationSet(_Part):
    template: _Part


class _Manifest(BaseModel):
    annotation_set: _AnnotationSet
    terminology: _Part


def load_atlas(name_or_dir: str, fingerprint: str | None = None) -> Atlas:
    """Read an atlas. A BrainGlobe name is downloaded the first time; a folder never is.

    With a `fingerprint`, only the atlas that had it will do.
    """
    index = _locate(name_or_dir)
    atlas = _read_atlas(index)
    if fingerprint and _fingerprint(index) != fingerprint:
        raise InputChangedError(f"The atlas {name_or_dir}")
    return atlas


def _read_atlas(index: InputPath) -> Atlas:
    metadata, parts = _read_json(index, _Metadata), _parts(index)
    structures = read_structures(parts["structures"])
    annotation = _read_array(parts["annotation"], metadata)
    if annotation.dtype.kind not in "ui" or annotation.min() < 0 or not annotation.any():
        raise InputError(f"{parts['annotation']} must hold structure ids, as whole numbers from 0.")
    labels = Volume(annotation, Grid(metadata.shape, metadata.resolution), metadata.orientation)
    labels, _ = reorient_volume(labels, ATLAS_ORIENTATION)

    def read(part: str) -> np.ndarray:
        return reorient(_read_array(parts[part], metadata), metadata.orientation, ATLAS_ORIENTATION)

    if metadata.symmetric:
        hemispheres = split_at_midline(labels.grid.shape, round(labels.grid.shape[2] / 2))
    else:
        hemispheres = read("hemispheres").astype(np.uint8, copy=False)
        _check_sides(hemispheres, labels.data, parts["hemispheres"])
    return Atlas(
        name=metadata.name,
        grid=labels.grid,
        template=read("template"),
        annotation=np.ascontiguousarray(labels.data, np.uint32),
        hemispheres=hemispheres,
        structures=with_unnamed(structures, unlisted_labels(annotation, structures)),
    )


def atlas_fingerprint(name_or_dir: str) -> str:
    """Changes when a file of the atlas does. No voxels are read."""
    return _fingerprint(_locate(name_or_dir))


def _fingerprint(index: InputPath) -> str:
    digest = hashlib.sha256(index.read_bytes())
    for part in _parts(index).values():
        if isinstance(part, ObjectPath):
            digest.update(f"{part.name} {part.is_file() and part.version().etag}\n".encode())
            continue
        for file in sorted([part, *part.rglob("*")]):
            if file.is_file():
                status = file.stat()
                digest.update(f"{file.name} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def atlas_files(folder: InputPath) -> list[InputPath]:
    """What a version 2 folder needs, as far as that can be told before its index is there."""
    index = folder / _V2_INDEX
    return [index, *(_parts(index).values() if index.is_file() else [])]


def write_atlas(atlas: Atlas, folder: Path) -> None:
    """Write a version 2 folder. Its index goes last, so half a folder is not an atlas."""
    (folder / _V2_INDEX).unlink(missing_ok=True)
    arrays = (atlas.template, atlas.annotation, atlas.hemispheres)
    for name, array in zip(("reference", "annotation", "hemispheres"), arrays, strict=True):
        with atomic_path(folder / f"{name}.tiff") as path:
            layout = {"shape": array.shape, "dtype": array.dtype, "photometric": "minisblack"}
            tifffile.imwrite(path, iter(array), compression="zlib", **layout)  # type: ignore[arg-type]
    metadata = {
        "name": atlas.name,
        "citation": "unpublished",
        "atlas_link": "",
        "species": "",
        "symmetric": False,
        "resolution": atlas.grid.voxel_um,
        "orientation": ATLAS_ORIENTATION,
        "shape": atlas.grid.shape,
        "version": "1.0",
        "additional_references": [],
    }
    for name, content in (("structures.json", _listed(atlas.structures)), (_V2_INDEX, metadata)):
        with atomic_path(folder / name) as path:
            path.write_text(json.dumps(content, indent=1))


def _listed(structures: tuple[Structure, ...]) -> list[dict[str, object]]:
    paths: dict[int | None, list[int]] = {None: []}
    for structure in structures:
        paths[structure.id] = [*paths[structure.parent_id], structure.id]
    return [
        {"id": s.id, "acronym": s.acronym, "name": s.name}
        | {"structure_id_path": paths[s.id], "rgb_triplet": s.rgb}
        for s in structures
    ]


def _locate(name_or_dir: str) -> InputPath:
    """The atlas's metadata.json or manifest.json."""
    folder = reach(name_or_dir)
    if isinstance(folder, ObjectPath):
        if not (folder / _V2_INDEX).is_file():
            raise InputError(
                f"{folder} is not an atlas: it has no {_V2_INDEX}. In a bucket, an atlas is a "
                "folder as `plaquemap atlas import` or `plaquemap submit` writes it."
            )
        return folder / _V2_INDEX
    folder = folder.expanduser()
    if folder.is_dir():
        versions = natsorted(folder.glob(f"*/{_V3_INDEX}"), reverse=True)
        for index in (folder / _V2_INDEX, folder / _V3_INDEX, *versions):
            if index.is_file():
                return index.resolve()
        raise InputError(
            f"{folder} is not an atlas: it has no {_V2_INDEX} or {_V3_INDEX}. "
            "Give a BrainGlobe folder, or make one with `plaquemap atlas import`."
        )
    if not name_or_dir.replace(".", "").replace("-", "_").isidentifier() or folder.exists():
        raise InputError(f"There is no atlas folder {name_or_dir}. Check the path.")
    return _installed(name_or_dir) or _download(name_or_dir)


def _installed(name: str) -> Path | None:
    from brainglobe_atlasapi.config import get_brainglobe_dir

    home = get_brainglobe_dir()
    for pattern in (f"brainglobe-atlasapi/atlases/{name}/*/{_V3_INDEX}", f"{name}_v*/{_V2_INDEX}"):
        for index in natsorted(home.glob(pattern), reverse=True):
            if all(map(_has_content, _parts(index).values())):
                return index
    return None


def _download(name: str) -> Path:
    from brainglobe_atlasapi import BrainGlobeAtlas
    from brainglobe_atlasapi.atlas_name import AtlasName

    if name not in (known := get_args(AtlasName)):  # So a typing mistake is sent nowhere.
        close = difflib.get_close_matches(name, known, n=3) or ["allen_mouse_25um"]
        raise InputError(
            f"{name!r:.80} is neither a folder nor a BrainGlobe atlas. "
            f"Give a folder, or a name such as {', '.join(close)}."
        )
    try:
        remote = BrainGlobeAtlas(name, check_latest=False)
        for volume in ("template", "annotation", "hemispheres"):
            getattr(remote, volume)  # Each is fetched on first use.
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download the atlas {name}: {error}. Check the connection, or copy "
            "the atlas from another computer and give its folder."
        ) from error
    return remote.brainglobe_dir / remote.local_full_name


def _parts(index: InputPath) -> dict[str, InputPath]:
    """Where each file, or in version 3 each Zarr array, lies."""
    metadata = _read_json(index, _Metadata)
    volumes = ["template", "annotation"] + ([] if metadata.symmetric else ["hemispheres"])
    if index.name == _V2_INDEX:
        tiffs = {v: index.with_name(f"{v.replace('template', 'reference')}.tiff") for v in volumes}
        return tiffs | {"structures": index.with_name("structures.json")}
    assert isinstance(index, Path)
    manifest = _read_json(index, _Manifest)

    def inside(part: _Part, name: str) -> Path:
        if ".." in Path(part.location).parts:
            raise InputError(f"{index} points outside its BrainGlobe folder. Install it again.")
        return (index / "../../../..").resolve() / part.location.lstrip("/") / name

    groups = {
        "template": inside(manifest.annotation_set.template, "template.ome.zarr"),
        "annotation": inside(manifest.annotation_set, "annotations_compressed.ome.zarr"),
        "hemispheres": inside(manifest.annotation_set, "hemispheres.ome.zarr"),
    }
    levels: dict[str, InputPath] = {
        volume: _level(groups[volume], metadata.shape) for volume in volumes
    }
    return levels | {"structures": inside(manifest.terminology, "terminology.csv")}


class _ZarrNode(BaseModel):
    shape: tuple[int, ...] = ()


def _level(group: Path, shape: Shape) -> Path:
    """Resolutions of one atlas share a pyramid. This one's level is that of its shape."""
    for node in sorted(group.glob("*/zarr.json")) + sorted(group.glob("*/*/zarr.json")):
        if _read_json(node, _ZarrNode).shape == shape:
            return node.parent
    return group


def _has_content(path: InputPath) -> bool:
    """A Zarr array whose chunks were never downloaded would read as blank."""
    return path.is_file() or (path / "c").is_dir()


def _read_array(path: InputPath, metadata: _Metadata) -> np.ndarray:
    import tensorstore

    cure = "Give the atlas by name to download it, or copy or import it again."
    if not _has_content(path):
        raise InputError(f"The atlas lacks the voxels of {path}. {cure}")
    try:
        if path.is_file():
            array = read_stack(path)
        else:
            spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
            array = tensorstore.open(spec, read=True).result().read().result()
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {error!s:.200}. {cure}") from error
    if array.shape != metadata.shape:
        raise InputError(f"{path} has shape {array.shape}, not {metadata.shape}. {cure}")
    return array


def _check_sides(hemispheres: np.ndarray, annotation: np.ndarray, path: InputPath) -> None:
    for sides, labels in zip(hemispheres, annotation, strict=True):
        if ((sides != LEFT) & (sides != RIGHT) & (labels > 0)).any():
            raise InputError(f"{path} must be {LEFT} (left) or {RIGHT} (right) all over the brain.")


def _read_json[Model: BaseModel](path: InputPath, model: type[Model]) -> Model:
    try:
        return model.model_validate(parse_json(read_text(path, MAX_NAMES_BYTES)))
    except ValidationError as error:
        first = error.errors()[0]
        key = " ".join(map(str, first["loc"])) or "content"
        cause = f"{key}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path} is not BrainGlobe's: {cause}. Fix it.")
