"""Small plaques lost at the cut faces of thick sections (Chen 2023, supplementary figure 4)."""

import numpy as np
import pandas as pd

from plaquemap.measurement.burden import SIZE_CLASSES, ratio, size_classes

FACE_ZONE_UM = 20.0


def cut_face_table(objects: pd.DataFrame, cuts_um: np.ndarray) -> pd.DataFrame:
    """For each marker, the share of small plaques near the cuts, and in the rest of the sections.

    The deficit is the second less the first, in percentage points, with a 95% interval.
    """
    cuts = np.concatenate([[-np.inf], np.sort(cuts_um), [np.inf]])
    z_um = objects["z_um"].to_numpy(float)
    after = np.searchsorted(cuts, z_um)
    near = np.minimum(cuts[after] - z_um, z_um - cuts[after - 1]) <= FACE_ZONE_UM
    small = size_classes(objects) == SIZE_CLASSES.index("small")
    counts = pd.DataFrame(
        {
            "count_at_faces": near,
            "count_inside": ~near,
            "small_at_faces": near & small,
            "small_inside": ~near & small,
        }
    )
    table = counts.groupby(objects["marker"].to_numpy(), sort=False).sum()
    variance = 0.0
    for zone in ("at_faces", "inside"):
        found, count = table[f"small_{zone}"], table[f"count_{zone}"]
        table[f"small_{zone}_percent"] = 100 * ratio(found, count)
        # Agresti and Caffo's interval, which holds for few plaques and for shares near 100%.
        share = (found + 1) / (count + 2)
        variance = variance + share * (1 - share) / (count + 2)
    table["deficit_points"] = table["small_inside_percent"] - table["small_at_faces_percent"]
    table["deficit_margin_points"] = 196 * variance**0.5 + 0 * table["deficit_points"]
    return table.rename_axis("marker").reset_index()
