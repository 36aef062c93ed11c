"""How raw tiles and thick sections were put together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.report.regions import Row
from plaquemap.report.verdict import Check

_MAPS, _LISTED = 8, (8, 300)


@dataclass(frozen=True)
class Assembly:
    """The tables of the files that are named so. Only thick sections have the last two."""

    positions: pd.DataFrame
    seams: pd.DataFrame
    sections: pd.DataFrame | None = None
    cut_faces: pd.DataFrame | None = None

    def weakest(self) -> list[Row]:
        ranked = self.seams.sort_values(["weak", "confidence"], ascending=[False, True])
        return ranked.head(np.clip(ranked["weak"].sum(), *_LISTED)).to_dict("records")

    def maps(self) -> list[SeamMap]:
        """Of the sections with the most weak seams."""
        worst = self.seams.groupby("section")["weak"].sum().nlargest(_MAPS).index.sort_values()
        tables = self.positions, self.seams
        return [_seam_map(n, *(table[table["section"] == n] for table in tables)) for n in worst]

    def passed(self) -> list[Check]:
        """What went wrong is in the run's notes."""
        checks = []
        if len(self.seams) and not self.seams["weak"].any():
            least = self.seams["confidence"].min()
            finding = f"All {len(self.seams):,} were matched. The least confidence is {least:.2f}."
            checks.append(Check("Seams", finding, False, anchor="seams"))
        if self.sections is not None and not self.sections["poor_match"].any():
            count = (self.sections["state"] != "lost").sum()
            finding = f"{count:,} were joined, and no two faces that touch match poorly."
            checks.append(Check("Sections", finding, False, anchor="sections"))
        return checks


@dataclass(frozen=True)
class SeamMap:
    """SVG paths in a square of 100."""

    section: int
    tiles: str
    strong: str
    weak: str
    caption: str


def _seam_map(section: int, positions: pd.DataFrame, seams: pd.DataFrame) -> SeamMap:
    points = positions[["x_px", "y_px"]].to_numpy(float)
    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    scaled = 50 + 44 * centred / (np.abs(centred).max() or 1)
    at = {name: f"{x:.1f} {y:.1f}" for name, (x, y) in zip(positions["tile"], scaled, strict=True)}
    lines, weak = "M" + seams["tile"].map(at) + "L" + seams["neighbour"].map(at), seams["weak"]
    return SeamMap(
        section,
        "".join(f"M{point}h0" for point in at.values()),
        "".join(lines[~weak]),
        "".join(lines[weak]),
        f"{len(positions):,} tiles; {weak.sum():,} of {len(seams):,} seams weak",
    )
