"""The tables and the atlas of samples that `run` has measured in an atlas."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from plaquemap.core.atlas import Atlas
from plaquemap.core.errors import InputError
from plaquemap.formats import result_tables
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.images.plane_names import name_some
from plaquemap.study.maps import objects_table
from plaquemap.study.specimens import Specimen, refuse_unlike

_PLACE = ["atlas_z_um", "atlas_y_um", "atlas_x_um"]


def refuse_other_atlases(specimens: Sequence[Specimen]) -> None:
    """An atlas is known by its regions and their volumes, since a folder can be moved or edited."""
    cure = "Run them all with one --atlas."
    refuse_unlike(specimens, "atlases", lambda s: "one" if s.in_atlas else "none", cure)
    if not specimens[0].in_atlas:
        return
    first = read_regions(specimens[0])
    for other in specimens[1:]:
        with other.named_in_errors():
            ours, theirs = (s.run.settings for s in (other, specimens[0]) if s.run)
            if not _volumes(read_regions(other)).equals(_volumes(first)):
                raise InputError(
                    f"the samples have different atlases, or leave out different regions. This "
                    f"one has {_spell(ours)}, but {specimens[0].listed.row.sample} has "
                    f"{_spell(theirs)}. {cure}"
                )


def precision_notes(specimens: Sequence[Specimen]) -> list[str]:
    """No error: the shift is far below the spread among animals, though it has one sign."""
    samples = defaultdict(list)
    for specimen in specimens:
        for precision in specimen.run.precisions(specimen.marker) if specimen.run else ():
            samples[precision].append(specimen.listed.row.sample)
    if len(samples) < 2:
        return []
    listed = "; ".join(f"{key} for {name_some(names)}" for key, names in sorted(samples.items()))
    return [
        f"The network ran in different precisions: {listed}. That can shift a load by a fraction "
        "of a percent of itself. To rule it out, run them all with --precision fp32."
    ]


def atlas_of(specimen: Specimen) -> Atlas:
    """The one that the sample was run with. --atlas says where it is now."""
    assert specimen.run
    name = specimen.settings.atlas or specimen.run.settings["atlas"]
    try:
        atlas = load_atlas(name)
    except InputError as error:
        raise InputError(f"{error} If the runs' atlas has moved, name it with --atlas.") from None
    ids = {structure.id for structure in atlas.structures}
    listed = {region for region in read_regions(specimen)["region_id"] if region > 0}
    if atlas.grid.shape != specimen.deposit().grid.shape or not listed <= ids:
        raise InputError(f"{name} is not the atlas that the samples were run with. Give that one.")
    return atlas


def read_regions(specimen: Specimen) -> pd.DataFrame:
    return result_tables.read_regions(specimen.path, specimen.marker)


def read_objects(specimen: Specimen) -> pd.DataFrame | None:
    """None for sections, whose profiles give neither the number nor the size of deposits."""
    if specimen.run and specimen.run.is_sections:
        return None
    table = result_tables.read_objects(specimen.path, specimen.marker, [*_PLACE, "volume_um3"])
    return objects_table(table[_PLACE].to_numpy(), table["volume_um3"].to_numpy())


def _volumes(regions: pd.DataFrame) -> pd.DataFrame:
    return regions[["region_id", "hemisphere", "atlas_volume_mm3"]].round(9)


def _spell(settings: dict[str, object]) -> str:
    excluded = settings["exclude_regions"]
    return f"{settings['atlas']}" + (f" without {excluded}" if excluded else "")
