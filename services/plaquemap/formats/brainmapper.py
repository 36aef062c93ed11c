"""brainmapper's tables and points, for the scripts that labs have and for brainrender."""

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Vector
from plaquemap.formats.results import write_csv
from plaquemap.store.base import Store

_XML_START = """<?xml version="1.0" encoding="UTF-8"?>
<CellCounter_Marker_File>
<Image_Properties><Image_Filename>placeholder.tif</Image_Filename></Image_Properties>
<Marker_Data><Current_Type>1</Current_Type><Marker_Type><Type>2</Type>"""
_XML_MARKER = "<Marker><MarkerX>%d</MarkerX><MarkerY>%d</MarkerY><MarkerZ>%d</MarkerZ></Marker>"
_XML_END = "</Marker_Type></Marker_Data></CellCounter_Marker_File>"
_SIDES = ("left", "right")


def write_cell_counter(store: Store, objects: pd.DataFrame, raw_um: Vector) -> None:
    with store.writing("points/cell_classification.xml") as path:
        voxels = _voxels(objects, "", raw_um)[:, ::-1]
        np.savetxt(path, voxels, _XML_MARKER, header=_XML_START, footer=_XML_END, comments="")


def write_atlas_tables(
    store: Store, objects: pd.DataFrame, regions: pd.DataFrame, raw_um: Vector, atlas_um: Vector
) -> None:
    """Like brainmapper, these leave out what lies in no region."""
    placed = objects[(objects["region_id"] > 0) & ~objects["excluded"]]
    regions = regions[regions["region_id"] > 0]
    names = regions.drop_duplicates("region_id").set_index("region_id")["name"]
    spaces = {"raw": _voxels(placed, "", raw_um), "atlas": _voxels(placed, "atlas_", atlas_um)}
    points = pd.DataFrame(
        {f"coordinate_{name}_axis_{n}": at[:, n] for name, at in spaces.items() for n in range(3)}
    )
    points["structure_name"] = names[placed["region_id"]].to_numpy()
    points["hemisphere"] = placed["hemisphere"].to_numpy()
    for name, table in {"all_points": points, "summary": _summary(regions, names)}.items():
        with store.writing(f"analysis/{name}.csv") as path:
            write_csv(path, table)
    with store.writing("points/points.npy") as path:
        np.save(path, placed[[f"atlas_{axis}_um" for axis in "zyx"]].to_numpy(float))


def _voxels(objects: pd.DataFrame, prefix: str, voxel_um: Vector) -> np.ndarray:
    places = objects[[f"{prefix}{axis}_um" for axis in "zyx"]].to_numpy(float)
    return np.rint(places / voxel_um).astype(int)


def _summary(regions: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """brainmapper's parents do not include their children."""
    measures = ["count", "region_volume_mm3"]
    sides = {}
    for side in _SIDES:
        rows = regions[regions["hemisphere"] == side].set_index("region_id")
        children = rows.groupby("parent_id")[measures].sum().reindex(rows.index, fill_value=0)
        own = (rows[measures].fillna(0) - children).round(12)
        sides[side] = own[own["region_volume_mm3"].gt(0) | own["count"].gt(0)]
    both = pd.concat(sides, axis=1)  # A side that was not imaged stays empty.
    counts, volumes = (both.xs(measure, axis=1, level=1) for measure in measures)
    table = pd.DataFrame({"structure_name": names[both.index]})
    table[[f"{side}_cell_count" for side in _SIDES]] = counts.astype("Int64")
    table["total_cells"] = counts.sum(axis=1).astype(int)
    table[[f"{side}_volume_mm3" for side in _SIDES]] = volumes
    table["total_volume_mm3"] = volumes.sum(axis=1)
    table[[f"{side}_cells_per_mm3" for side in _SIDES]] = counts / volumes.where(volumes > 0)
    return table.sort_values("total_cells", ascending=False, kind="stable")
