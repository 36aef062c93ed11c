"""`plaquemap atlas import`."""

import os
from dataclasses import dataclass
from pathlib import Path

from plaquemap.core.geometry import Grid, Vector
from plaquemap.core.settings import parse_settings
from plaquemap.formats.atlases import write_atlas
from plaquemap.formats.atlases.importing import import_files
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder


@dataclass(frozen=True)
class ImportResult:
    out: Path
    grid: Grid
    structures: int
    notes: list[str]

    def summary(self) -> str:
        size = f"{spell_shape(self.grid.shape)} voxels of {spell_um(self.grid.voxel_um)}"
        lines = [f"Imported {self.structures} structures on {size}.", *self.notes]
        return "\n".join([*lines, f"Use it with --atlas {self.out}"])


def import_atlas(
    template: str | os.PathLike[str],
    labels: str | os.PathLike[str],
    names: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    voxel_size: Vector | None = None,
    orientation: str | None = None,
) -> ImportResult:
    """Write a BrainGlobe folder from a template, a volume of region ids and a list of names.

    `voxel_size` (µm, of the labels) and `orientation` replace what the files state.
    """
    template, labels, names, out = (Path(p).expanduser() for p in (template, labels, names, out))
    given = parse_settings({"image": labels, "voxel_size": voxel_size, "orientation": orientation})
    refuse_inputs_inside(out, template, labels, names)
    with claim_folder(out, "atlas import") as store:
        name = store.root.name
        imported = import_files(template, labels, names, name, given.voxel_size, given.orientation)
        write_atlas(imported.atlas, store.root)
    return ImportResult(out, imported.atlas.grid, len(imported.atlas.structures), imported.notes)
