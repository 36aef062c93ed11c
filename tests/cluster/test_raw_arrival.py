"""Thick sections and tiles in the inbox: when each is whole, and what `submit` sends."""

import json

import pytest

import plaquemap
from plaquemap.cluster.inbox import Inbox, Ready, Waiting
from plaquemap.runtime.settling import settle_job
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from plaquemap.store import open_store
from tests.raw import acquired
from tests.raw.acquired import files_of


@pytest.fixture
def sections(tmp_path):
    tiles = cut_tiles(acquired.specimen()[0][:8] + 100, (1, 2), jitter=0)
    for number in 1, 2, 4:
        write_tiles(tiles, tmp_path / f"raw/section_{number}")
    return tmp_path / "raw"


def test_a_folder_of_tiles_is_whole_when_its_own_manifest_says_so(minio, sections):
    location = f"s3://{minio.new_bucket()}"
    store, inbox = open_store(f"{location}/a"), Inbox(location)
    store.write("sample.yaml", json.dumps({"image": "raw", "thick_sections": 3}).encode())
    for name, content in files_of(sections).items():
        store.write(f"raw/{name}", content)
    assert isinstance(inbox.look_at("a"), Waiting)
    listed = "\n".join(["path", *files_of(sections / "section_1")]).encode()
    for number, whole in (2, (2,)), (4, (2, 4)), (1, None):
        store.write(f"raw/section_{number}/manifest.csv", listed)
        part = inbox.look_at("a").part
        assert (part and part.sections) == whole


@pytest.mark.parametrize("kind", ["tiles", "sections", "vsr"])
def test_what_submit_uploads_is_the_same_acquisition(minio, sections, kind):
    image = {"tiles": sections / "section_1", "sections": sections}.get(kind)
    image = image or acquired.write_vsr(sections.with_name("b.vsr"), planes=60)
    settings = {} if kind == "vsr" else {"voxel_size": (4, 4, 4)}
    location = f"s3://{minio.new_bucket()}"
    sent = plaquemap.submit(image, inbox=location, **settings)
    assert sent.files == len(files_of(image))
    found = Inbox(location).look_at(sent.name)
    assert isinstance(found, Ready) and not found.part
    there = settle_job(found.settings).sample.acquisition
    here = plaquemap.check(
        image, preview=sections.with_name("p.png"), **settings
    ).sample.acquisition
    for ours, theirs in zip(here.sections, there.sections, strict=True):
        assert (ours.number, ours.stage_px.tolist()) == (theirs.number, theirs.stage_px.tolist())
