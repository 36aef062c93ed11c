"""Reports of scenes whose every voxel is known."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from plaquemap.core.geometry import Box, Volume
from plaquemap.core.messages import Job
from plaquemap.core.model import ModelCard
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.settings import Settings
from plaquemap.registration.quality import Quality
from plaquemap.report.overlay import draw_overlay
from plaquemap.report.volume_page import Registered, VolumeContent, render_volume_report

GOOD_FIT = Quality((1.0, 1.0, 1.0), 1.0, 0.6, 0.0, 0.95, 0.0)


class Page(HTMLParser):
    """What a reader without a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.links, self.text = [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += f" {data}"


def job_of(grid, markers, orientation="asr", name="brain.tif", notes=(), **settings):
    channel = Channel(
        path=Path(name),
        index=0,
        grid=grid,
        fingerprint="",
        dtype="uint16",
        read_unit=(1, 1, 1),
        slow_axis=0,
        stated_orientation=None,
    )
    return Job(
        sample=Sample(
            markers=dict.fromkeys(markers, channel), reference=None, orientation=orientation
        ),
        settings=Settings(image=Path(name), **settings),
        grid=grid,
        dtype="uint16",
        block_shape=grid.shape,
        model_sha256="5" * 64,
        notes=notes,
    )


def report_of(scene, quantities, job=None, boxes=None, fit=GOOD_FIT, card=None, assembly=None):
    def read_crop(marker, box):
        assert box == box.clipped(Box.of(scene.labels.shape))
        if boxes is not None:
            boxes.append(box)
        labels = scene.labels[box.slices]
        return 100 + 400 * (labels > 0).astype(np.uint16), labels

    job = job or job_of(scene.grid, quantities.markers)
    overview = Volume(scene.tissue.data, scene.tissue.grid, job.sample.orientation)
    tissue, registered = overview.data > 0.5, None
    if quantities.regions is not None:
        overlay = draw_overlay(overview, tissue, scene.carried.annotation.data, "")
        registered = Registered(scene.atlas.name, fit, overlay)
    content = VolumeContent(overview, tissue, read_crop, registered, assembly)
    return render_volume_report(job, card or ModelCard(), quantities, content)
