"""What Neuroglancer is told about a result. Its world is the sample's z, y and x in µm."""

import json
from typing import Any

import neuroglancer as ng
import numpy as np
import pandas as pd

from plaquemap.core.geometry import Grid, Volume

MOST_POINTS = 1_000_000
"""The browser fetches them all at once. The outlines still show every object."""
_PROPERTIES = ("diameter_um", "score")
_COLOURS = ("magenta", "lime", "cyan", "orange")
_GREY = """#uicontrol invlerp brightness(range=[{low:g}, {high:g}])
#uicontrol vec3 colour color(default="{colour}")
void main() {{ emitRGB(colour * brightness()); }}"""
_RGB = """void main() { emitRGB(vec3(toNormalized(getDataValue(0)),
  toNormalized(getDataValue(1)), toNormalized(getDataValue(2)))); }"""
# In a section, the centres of other planes would look like false detections.
_DOTS = """void main() { if (!PROJECTION_VIEW) discard;
  setColor(defaultColor()); setPointMarkerSize(3.0); setPointMarkerBorderWidth(0.0); }"""


class Scene:
    def __init__(self, grid: Grid, axes: str, files: str, made: str) -> None:
        """`files` and `made` are the addresses of the result and of `documents`."""
        self._grid, self._files, self._made = grid, files, made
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

    def add_slide(self, marker: str) -> None:
        # c^ makes the colours one pixel's values, where c' would be an axis to step along.
        scales = [1, *self._grid.voxel_um[1:]]
        space = ng.CoordinateSpace(names=["c^", "y", "x"], units=["", "um", "um"], scales=scales)
        colours = ng.CoordinateSpaceTransform(output_dimensions=space)
        source = ng.LayerDataSource(f"zarr3://{self._files}/", transform=colours)
        self.state.layers[marker] = ng.ImageLayer(source=source, shader=_RGB, opacity=1)

    def add_channel(self, marker: str, channel: int | None, low: float, high: float) -> None:
        """`low` and `high` are the intensities to show as black and white."""
        colour = "white" if channel is None else _COLOURS[channel % len(_COLOURS)]
        shader = _GREY.format(low=low, high=high, colour=colour)
        layer = ng.ImageLayer(source=f"zarr3://{self._files}/", shader=shader, blend="additive")
        layer.opacity = 1
        if channel is not None:
            layer.local_dimensions = ng.CoordinateSpace(names=["c'"], units="", scales=[1])
            layer.local_position = [channel]
        self.state.layers[marker] = layer

    def add_outlines(self, marker: str, name: str) -> None:
        self.state.layers[f"{marker} outlines"] = ng.SegmentationLayer(
            source=f"zarr3://{self._files}/labels/{name}", selected_alpha=0.4
        )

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

    def add_centres(self, marker: str, objects: pd.DataFrame) -> None:
        objects, name = (
            objects.sample(min(len(objects), MOST_POINTS), random_state=0),
            f"centres-{marker}",
        )
        self.documents[f"{name}/all/0_0_0"] = (
            np.array(len(objects), "<u8").tobytes()
            + objects[["z_um", "y_um", "x_um", *_PROPERTIES]].to_numpy("<f4").tobytes()
            + objects["id"].to_numpy("<u8").tobytes()
        )
        low = np.subtract(self._grid.origin_um, self._grid.voxel_um)
        size = np.add(self._grid.extent_um, self._grid.voxel_um)
        level = {"key": "all", "grid_shape": [1, 1, 1], "chunk_size": size.tolist()}
        source = self._describe(
            name,
            "neuroglancer_annotations_v1",
            dimensions={axis: [1e-6, "m"] for axis in "zyx"},
            lower_bound=low.tolist(),
            upper_bound=(low + size).tolist(),
            annotation_type="POINT",
            properties=[{"id": column, "type": "float32"} for column in _PROPERTIES],
            relationships=[],
            by_id={"key": "none"},
            spatial=[level | {"limit": max(1, len(objects))}],
        )
        self.state.layers[f"{marker} centres"] = ng.AnnotationLayer(source=source, shader=_DOTS)

    def _describe(self, name: str, kind: str, **info: Any) -> str:
        self.documents[f"{name}/info"] = json.dumps({"@type": kind, **info}).encode()
        return f"precomputed://{self._made}/{name}"


def _space(names: Any, voxel_um: Any) -> ng.CoordinateSpace:
    return ng.CoordinateSpace(names=list(names), units="um", scales=list(voxel_um))
