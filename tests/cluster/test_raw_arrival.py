"""Thick sections are ingested as they arrive, and give what the embedded run gives."""

import json

import pytest

import plaquemap
from plaquemap.cluster.inbox import Inbox, Ready, Waiting
from plaquemap.runtime.settling import settle_job
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from plaquemap.store import open_store
from stack.site import INBOX, RESULTS
from tests.cluster.samples import assert_same, keys, logged, specimen, wait_for
from tests.raw import acquired


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_a_section_is_read_once_and_before_the_next_has_arrived(site, tmp_path):
    (tmp_path / "sample").mkdir()
    acquired.write_vsr(tmp_path / "sample/brain.vsr", planes=60)
    brain = specimen(tmp_path, image="brain.vsr", thick_sections=2)
    services, files = site.serve_all(), files_of(brain.folder)
    last = max(name for name in files if "slice_2" in name and "/c/" in name)
    inbox = open_store(f"s3://{INBOX}/brain")
    for name in sorted(files.keys() - {last}):
        inbox.write(name, files[name])
    wait_for("brain", "waiting", "1 of 2 sections; 1 ingested")
    finished = [key.split("/")[2] for key in keys(site, "brain") if key.endswith("/done")]
    assert finished == ["section-1"]

    inbox.write(last, files[last])
    wait_for("brain", "done")
    assert_same(site, "brain", brain)
    reads = logged(services["ingest"], action="ingest.tiles.shrink_tile", outcome="done")
    assert len(reads) == sum(name.endswith("/0/0/0/0") and "/c/" in name for name in files)

    inbox.delete(last)
    inbox.write("sample.yaml", files["sample.yaml"])
    wait_for("brain", "waiting", "1 of 2 sections")
    assert open_store(f"s3://{RESULTS}/brain").has("run.json")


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
