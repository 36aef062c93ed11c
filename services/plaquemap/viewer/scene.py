"""What Neuroglancer is told about a result. Its world is the sample's z, y and x in µm."""

import json
from dataclasses import dataclass
from typing import Any

import neuroglancer as ng
import numpy as np
import pandas as pd

from plaquemap.core.geometry import Grid, Volume

MOST_POINTS = 1_000_000
"""The browser fetches them all at once. The outlines still show every object."""
_COLOURS = ("white", "magenta", "green", "cyan")
_GREY = """#uicontrol invlerp brightness(range=[{low:g}, {high:g}])
#uicontrol vec3 colour color(default="{colour}")
void main() {{ emitRGB(colour * brightness()); }}"""
_RGB = """void main() { emitRGB(vec3(toNormalized(getDataValue(0)),
  toNormalized(getDataValue(1)), toNormalized(getDataValue(2)))); }"""
# In a section, the centres of other planes would look like false detections.
_DOTS = """void main() { if (!PROJECTION_VIEW) discard;
  setColor(defaultColor()); setPointMarkerSize(3.0); setPointMarkerBorderWidth(0.0); }"""


@dataclass(frozen=True)
class Stain:
    marker: str
    labels: str
    """The key of its label image."""
    objects: pd.DataFrame
    window: tuple[float, float] | None
    """The intensities to show as black and white. A slide has none, and keeps its colours."""


class Scene:
    def __init__(self, grid: Grid, axes: str, files: str, made: str) -> None:
        """`files` and `made` are the addresses of the result and of `documents`."""
        self._grid, self._axes, self._files, self._made = grid, axes, files, made
        self.documents: dict[str, bytes] = {}
        self.state = state = ng.ViewerState()
        shown = [("zyx".index(axis), axis) for axis in reversed(axes)]
        voxel_um = [grid.voxel_um[number] for number, _ in shown]
        state.dimensions = _space([axis for _, axis in shown], voxel_um)
        state.position = [
            grid.origin_um[n] / grid.voxel_um[n] + grid.shape[n] // 2 for n, _ in shown
        ]
        flat = len(axes) == 2
        state.layout = "xy" if flat else "4panel"
        state.cross_section_scale = max(grid.extent_um) / min(voxel_um) / (800 if flat else 400)
        state.projection_scale = 1.5 * max(grid.extent_um) / min(voxel_um)
        state.cross_section_background_color = "black"
        state.show_axis_lines = state.show_slices = False

    def add_stain(self, stain: Stain, channel: int | None) -> None:
        source = ng.LayerDataSource(f"zarr3://{self._files}/")
        if stain.window is None:
            # c^ makes the colours one pixel's values, where c' would be an axis to step along.
            space = _space(self._axes, self._grid.voxel_um[1:])
            names, units = ["c^", *space.names], ["", *space.units]
            colours = ng.CoordinateSpace(names=names, units=units, scales=[1, *space.scales])
            source.transform = ng.CoordinateSpaceTransform(output_dimensions=colours)
            layer = ng.ImageLayer(source=source, shader=_RGB, opacity=1)
        else:
            low, high = stain.window
            shader = _GREY.format(
                low=low, high=high, colour=_COLOURS[(channel or 0) % len(_COLOURS)]
            )
            layer = ng.ImageLayer(source=source, shader=shader, blend="additive", opacity=1)
            if channel is not None:
                layer.local_dimensions = ng.CoordinateSpace(names=["c'"], units="", scales=[1])
                layer.local_position = [channel]
        self.state.layers[stain.marker] = layer
        self.state.layers[f"{stain.marker} outlines"] = ng.SegmentationLayer(
            source=f"zarr3://{self._files}/{stain.labels}", selected_alpha=0.4
        )
        self._add_centres(stain)

    def add_atlas(self, annotation: Volume, regions: pd.DataFrame) -> None:
        grid = annotation.grid
        space = _space("zyx", grid.voxel_um)
        # Neuroglancer counts from a voxel's corner, and plaquemap from its centre.
        corner = np.divide(grid.origin_um, grid.voxel_um) - 0.5
        shift = ng.CoordinateSpaceTransform(
            output_dimensions=space, matrix=np.column_stack([np.eye(3), corner])
        )
        volume = ng.LocalVolume(annotation.data, space, volume_type="segmentation")
        named = regions.query("region_id > 0").drop_duplicates("region_id")
        labels = (named["acronym"] + ": " + named["name"]).tolist()
        properties = [{"id": "label", "type": "label", "values": labels}]
        inline = {"ids": named["region_id"].astype(str).tolist(), "properties": properties}
        names = self._describe("regions", "neuroglancer_segment_properties", inline=inline)
        # Without meshes: making one takes the whole volume through marching cubes.
        labelled = ng.LayerDataSource(volume, transform=shift, subsources={"default": True})
        labelled.enable_default_subsources = False
        self.state.layers["atlas"] = ng.SegmentationLayer(
            source=[labelled, names], selected_alpha=0.12
        )

    def _add_centres(self, stain: Stain) -> None:
        objects = stain.objects.sample(min(len(stain.objects), MOST_POINTS), random_state=0)
        name, rank = f"centres-{stain.marker}", len(self._axes)
        records = objects[[*(f"{axis}_um" for axis in self._axes), "diameter_um", "score"]]
        self.documents[f"{name}/all/{'_'.join('0' * rank)}"] = (
            np.array(len(objects), "<u8").tobytes()
            + records.to_numpy("<f4").tobytes()
            + objects["id"].to_numpy("<u8").tobytes()
        )
        low = np.subtract(self._grid.origin_um, self._grid.voxel_um)[-rank:]
        size = np.add(self._grid.extent_um, self._grid.voxel_um)[-rank:]
        level = {"key": "all", "grid_shape": [1] * rank, "chunk_size": size.tolist()}
        source = self._describe(
            name,
            "neuroglancer_annotations_v1",
            dimensions={axis: [1e-6, "m"] for axis in self._axes},
            lower_bound=low.tolist(),
            upper_bound=(low + size).tolist(),
            annotation_type="POINT",
            properties=[{"id": column, "type": "float32"} for column in records.columns[rank:]],
            relationships=[],
            by_id={"key": "none"},
            spatial=[level | {"limit": max(1, len(objects))}],
        )
        self.state.layers[f"{stain.marker} centres"] = ng.AnnotationLayer(
            source=source, shader=_DOTS
        )

    def _describe(self, name: str, kind: str, **info: Any) -> str:
        self.documents[f"{name}/info"] = json.dumps({"@type": kind, **info}).encode()
        return f"precomputed://{self._made}/{name}"


def _space(names: Any, voxel_um: Any) -> ng.CoordinateSpace:
    return ng.CoordinateSpace(names=list(names), units="um", scales=list(voxel_um))
