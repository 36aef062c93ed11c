"""What the significant clusters are: place, size and regions, and the plaques within them."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from plaquemap.core.atlas import LEFT, Atlas
from plaquemap.core.geometry import Grid
from plaquemap.measurement.burden import UM3_PER_MM3
from plaquemap.measurement.region_tree import RegionTree
from plaquemap.statistics.animals import Animals, well_covered
from plaquemap.statistics.cohort import Cohort
from plaquemap.statistics.design import Contrast, Unit
from plaquemap.statistics.estimates import estimate_each, mixed_model
from plaquemap.statistics.results import ContrastMaps

_REGIONS_NAMED = 5
_ONE_SIDED = 0.9
_REGION_COLUMNS = [
    "region_id",
    "acronym",
    "name",
    "volume_mm3",
    "share_of_cluster",
    "share_of_region",
]
_POSITION = ["z_um", "y_um", "x_um"]


@dataclass(frozen=True)
class ClusterTables:
    clusters: pd.DataFrame
    regions: pd.DataFrame
    animals: pd.DataFrame


def describe_clusters(
    maps: ContrastMaps,
    masses: np.ndarray,
    cohort: Cohort,
    units: list[Unit],
    contrast: Contrast,
    welch: bool,
) -> ClusterTables:
    """`masses` are those of the clusters in `maps`, in the order of their numbers."""
    places = np.flatnonzero(maps.clusters)
    numbers, owners = np.unique(maps.clusters.ravel()[places], return_inverse=True)
    table = _extents(maps, places, owners, cohort.grid)
    table.insert(0, "cluster", numbers)
    table.insert(4, "mass", masses)
    regions = _regions(cohort.atlas, places, numbers[owners])
    table["hemisphere"] = _hemispheres(cohort.atlas, places, owners)
    named = regions.groupby("cluster")["name"].agg(lambda names: "; ".join(names[:_REGIONS_NAMED]))
    table["regions"] = named.reindex(numbers).to_numpy(object)

    loads, imaged = _loads(Animals(cohort, units), places, owners, len(numbers))
    table = table.join(
        estimate_each(loads, contrast, welch)[["mean_control", "mean", "difference", "effect_size"]]
    )
    sizes = _sizes(cohort, units, maps.clusters, numbers, imaged)
    counts, mean_sizes = np.full((2, *loads.shape), np.nan)
    for row, own in enumerate(sizes):
        counts[row] = [len(plaques) for plaques in own] / imaged[row]
        mean_sizes[row] = [plaques.mean() if len(plaques) else np.nan for plaques in own]
    by_count, by_size = (estimate_each(values, contrast, welch) for values in (counts, mean_sizes))
    for row, own in enumerate(sizes):
        model = mixed_model(own, contrast)
        by_size.loc[row, list(asdict(model))] = list(asdict(model).values())
    shown = ["mean_control", "mean", "difference", "ci_low", "ci_high", "p"]
    table = table.join(by_count[shown].add_prefix("descriptive_count_"))
    table = table.join(by_size[shown].add_prefix("descriptive_size_"))
    values = {"load_percent": loads, "count": counts, "mean_size": mean_sizes}
    return ClusterTables(table, regions, _by_animal(numbers, units, contrast, values))


def _extents(
    maps: ContrastMaps, places: np.ndarray, owners: np.ndarray, grid: Grid
) -> pd.DataFrame:
    t = maps.t.ravel()[places]
    peaks = pd.Series(np.abs(t)).groupby(owners).idxmax().to_numpy(np.intp)
    voxels = np.bincount(owners)
    z, y, x = grid.to_um(np.stack(np.unravel_index(places[peaks], grid.shape), axis=1)).T
    return pd.DataFrame(
        {
            "direction": np.where(t[peaks] > 0, "higher", "lower"),
            "voxels": voxels,
            "volume_mm3": voxels * grid.voxel_um3 / UM3_PER_MM3,
            "peak_t": t[peaks],
            "peak_z_um": z,
            "peak_y_um": y,
            "peak_x_um": x,
            "p_corrected": pd.Series(maps.p_corrected.ravel()[places])
            .groupby(owners)
            .min()
            .to_numpy(),
        }
    )


def _regions(atlas: Atlas | None, places: np.ndarray, numbers: np.ndarray) -> pd.DataFrame:
    """The finest regions that each cluster reaches, with its largest part first."""
    if atlas is None or not len(places):
        return pd.DataFrame(columns=["cluster", *_REGION_COLUMNS])
    tree = RegionTree(atlas.structures, ())
    rows = tree.rows_of(atlas.annotation.ravel())
    whole = tree.with_descendants(np.bincount(rows, minlength=len(tree.rows)))
    parts = []
    for number, own in pd.Series(rows[places]).groupby(numbers):
        voxels = np.bincount(own, minlength=len(tree.rows))
        for row in np.argsort(-voxels, kind="stable")[: np.count_nonzero(voxels)]:
            region, volume = tree.rows[row], voxels[row] * atlas.grid.voxel_um3 / UM3_PER_MM3
            shares = voxels[row] / len(own), voxels[row : tree.stops[row]].sum() / whole[row]
            parts.append((number, region.id, region.acronym, region.name, volume, *shares))
    return pd.DataFrame(parts, columns=["cluster", *_REGION_COLUMNS])


def _hemispheres(atlas: Atlas | None, places: np.ndarray, owners: np.ndarray) -> np.ndarray | None:
    if atlas is None:
        return None
    left = np.bincount(owners, atlas.hemispheres.ravel()[places] == LEFT) / np.bincount(owners)
    return np.select([left >= _ONE_SIDED, 1 - left >= _ONE_SIDED], ["left", "right"], "both")


def _loads(
    animals: Animals, places: np.ndarray, owners: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """(clusters, units): the unsmoothed load in percent, and the share of the cluster imaged.

    Both are NaN for an animal that lacks most of the cluster.
    """
    sums = [
        [np.bincount(owners, shares.ravel()[places], count) for shares in (own.load, own.coverage)]
        for own in animals
    ]
    deposit, tissue = np.array(sums, float).transpose(1, 2, 0)
    tissue[~well_covered(tissue)] = np.nan
    return 100 * deposit / tissue, tissue / np.fmax.reduce(tissue, axis=1, keepdims=True)


def _sizes(
    cohort: Cohort, units: list[Unit], labels: np.ndarray, numbers: np.ndarray, imaged: np.ndarray
) -> list[list[np.ndarray]]:
    """For each cluster and unit, the sizes of the plaques whose centres lie in it."""
    if cohort.objects is None:
        return []
    sizes: list[list[np.ndarray]] = [[] for _ in numbers]
    for index, unit in enumerate(units if len(numbers) else ()):
        objects = pd.concat([cohort.objects[row] for row in unit.rows])
        voxels = np.floor(cohort.grid.to_index(objects[_POSITION].to_numpy(float)) + 0.5)
        inside = ((voxels >= 0) & (voxels < labels.shape)).all(axis=1)
        owners = labels[tuple(voxels[inside].astype(np.intp).T)]
        all_sizes = objects["size"].to_numpy(float)[inside]
        all_sizes, owners = all_sizes[owners > 0], owners[owners > 0]
        for row, number in enumerate(numbers):
            sizes[row].append(all_sizes[(owners == number) & (imaged[row, index] > 0)])
    return sizes


def _by_animal(
    numbers: np.ndarray, units: list[Unit], contrast: Contrast, values: dict[str, np.ndarray]
) -> pd.DataFrame:
    chosen = np.concatenate(contrast.sides)
    table = pd.DataFrame({"cluster": numbers}).merge(name_units(units).iloc[chosen], how="cross")
    return table.assign(**{name: array[:, chosen].ravel() for name, array in values.items()})


def name_units(units: list[Unit]) -> pd.DataFrame:
    rows = [(unit.animal, unit.group, unit.predictor) for unit in units]
    return pd.DataFrame(rows, columns=["animal", "group", "predictor"])
