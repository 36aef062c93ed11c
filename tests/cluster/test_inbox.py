"""A sample is ready when all that it declares is there, in whatever order that came."""

import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plaquemap.cluster.inbox import Bad, Inbox, Ready, Waiting
from plaquemap.formats.atlases import write_atlas
from plaquemap.formats.model_folder import DEFAULT_MODEL
from plaquemap.formats.sample import describe_sample
from plaquemap.runtime.job import define_job
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.store import open_store
from plaquemap.store.bucket import bytes_moved
from tests.formats.test_images import CHANNELS, ZCYX, ome_set, ome_zarr, planes, tiff

VOXELS = "voxel_size: [4, 4, 4]\n"
ODD = "lab +1/mouse é%20 #3 <b>&"


class Drop:
    """An inbox under a prefix, and somebody who uploads to it."""

    def __init__(self, location):
        self.inbox, self.store = Inbox(location), open_store(location)

    def put(self, files):
        for key, content in files.items():
            self.store.write(key, content.encode() if isinstance(content, str) else content)
        return self.inbox.scan()

    def around(self, key):
        return self.inbox.scan([(self.store.root / key).key])


@pytest.fixture
def drop(minio):
    return Drop(f"s3://{minio.new_bucket()}/in box")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The contents of the files that a writer makes, by their paths under a prefix."""

    def contents(prefix, write, *arguments):
        folder = tmp_path_factory.mktemp("made")
        write(folder, *arguments)
        files = filter(lambda path: path.is_file(), sorted(folder.rglob("*")))
        return {f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in files}

    return contents


@pytest.fixture(scope="module")
def stack(made):
    return made("", tiff, CHANNELS[0])["/brain.tif"]


def staged(made):
    atlas = simulate_atlas((500.0, 400.0, 400.0), 25.0, 0)
    model = {
        f"models/m2/{n}": (DEFAULT_MODEL / n).read_bytes() for n in ("model.json", "network.onnx")
    }
    return model | made("atlases/tiny", lambda folder: write_atlas(atlas, folder))


def with_manifest(files):
    rows = [f'"./{key.removeprefix(f"{ODD}/")}"' for key in files]
    return files | {f"{ODD}/manifest.csv": "\n".join(["path", "./.DS_Store", *rows])}


def sample(text):
    return {f"{ODD}/sample.yaml": VOXELS + text}


LAYOUTS = {
    "counted planes and a reference": lambda made: (
        made(f"{ODD}/640", planes, CHANNELS[0])
        | made(f"{ODD}/488", planes, CHANNELS[1])
        | sample("image: 640/\nreference: ./488\nplanes: 7")
    ),
    "planes beside a manifest": lambda made: with_manifest(
        made(ODD, planes, CHANNELS[0]) | sample("image: .")
    ),
    "OME-Zarr": lambda made: with_manifest(
        made(ODD, lambda f: ome_zarr(f, CHANNELS[0], version="0.4", chunk=(2, 45, 38)))
        | sample("image: brain.zarr")
    ),
    "OME-TIFF set": lambda made: made(ODD, ome_set, ZCYX) | sample("image: c0.ome.tif\nchannel: 2"),
    "staged atlas and model": lambda made: (
        made(ODD, tiff, CHANNELS[0])
        | staged(made)
        | sample("image: brain.tif\natlas: tiny\norientation: asr\nmodel: m2")
    ),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_last_file_makes_a_sample_ready(drop, made, layout, seed):
    files = LAYOUTS[layout](made)
    *most, last = random.Random(seed).sample(sorted(files), len(files))
    for key in most:
        assert all(isinstance(state, Waiting) for state in drop.put({key: files[key]}).values())
    found = drop.put({last: files[last]})
    assert list(found) == [ODD]
    assert found == drop.around(last) == {ODD: drop.inbox.look_at(ODD)}
    chosen = found[ODD].settings
    assert define_job(describe_sample(chosen), chosen).sample.grid.shape == CHANNELS[0].shape


def test_planes_are_counted_and_silence_is_not_completeness(drop, made):
    files = made("a/planes", planes, CHANNELS[0]) | {
        "a/planes/._plane_9.tif": "",
        "a/planes/log": "",
    }

    def declared(text):
        return drop.put({"a/sample.yaml": f"image: planes\n{text}"})["a"]

    assert drop.put(files) == {
        "a/planes": Waiting("no sample.yaml or defaults.yaml yet for plane_10.tif and 6 more")
    }
    assert declared("planes: 2000") == Waiting("7 of 2,000 planes (more to come in planes/)")
    assert "undeclared number: add `planes`" in declared("").message
    assert "has 7 TIFF files, but 6 planes" in declared("planes: 6").message
    assert isinstance(declared("planes: 7"), Ready)
    coarse = "planes: 7\nreference: r\nreference_voxel_size: [9, 9, 9]"
    assert "undeclared" in declared(coarse).message
    assert declared(f"{coarse}\nreference_planes: 3").message.startswith("7 of 10 planes")


def test_a_manifest_holds_a_sample_back_until_it_agrees(drop, stack):
    files = {"a/sample.yaml": "image: s.tif", "a/s.tif": stack}

    def listing(rows):
        return drop.put(files | {"a/manifest.csv": f"path,bytes\n{rows}"})["a"]

    assert listing("s.tif,5") == Waiting(f"0 of 1 files (s.tif has {len(stack):,} bytes, not 5)")
    assert isinstance(listing(f"s.tif,{len(stack)}\nmanifest.csv,0"), Ready)
    assert "does not list 1 of the image files" in listing("sample.yaml,").message


def test_the_fingerprint_follows_what_the_result_depends_on(drop, made, stack):
    text = "image: s.tif\natlas: tiny\nmodel: m2\n"
    files = staged(made) | {"a/sample.yaml": text, "a/s.tif": stack}
    seen = [drop.put(files)["a"].fingerprint]
    assert drop.put({"a/notes.txt": "", "a/sample.yaml": f"# ok\n{text}"})["a"].fingerprint in seen
    for key in "a/s.tif", "atlases/tiny/annotation.tiff", "models/m2/network.onnx":
        seen.append(drop.put({key: files[key][:-1] + b"!"})["a"].fingerprint)
    seen.append(drop.put({"a/sample.yaml": f"{text}tissue: all"})["a"].fingerprint)
    assert len(set(seen)) == 5


def test_each_stack_under_defaults_is_a_sample(drop, made, stack):
    found = drop.put(
        {
            "d/defaults.yaml": VOXELS,
            "d/manifest.csv": "path,group\nm1.tif,control",
            **dict.fromkeys(["d/m1.tif", "d/m2.tif", "d/deep/m1.tif", "d/own/m1.tif"], stack),
            **dict.fromkeys(["d/._m1.tif", "d/notes.txt", ".trash/m1.tif", "d/m3.lif"], "x"),
            "d/own/Defaults.yml": "# Each file states its own.",
            "d/folder/sample.yaml": "image: m1.tif",
            "d/folder/m1.tif": stack,
            **made("d/early/planes", planes, CHANNELS[0]),
            **made("d/set", ome_set, ZCYX[:, :2]),
        }
    )
    ready = {name: s.settings.voxel_size for name, s in found.items() if isinstance(s, Ready)}
    inherited = dict.fromkeys(["d/m1.tif", "d/m2.tif", "d/deep/m1.tif"], (4, 4, 4))
    assert ready == inherited | {"d/own/m1.tif": None, "d/folder": None}
    assert {name: type(state) for name, state in found.items() if name not in ready} == {
        "d/early/planes": Waiting,
        **dict.fromkeys(["d/m3.lif", "d/set/c0.ome.tif", "d/set/c1.ome.tif"], Bad),
    }
    assert drop.around("d/m2.tif") == {"d/m2.tif": found["d/m2.tif"]}
    assert drop.around("d/defaults.yaml") == found
    before = bytes_moved()[0]
    assert drop.inbox.scan() == found
    assert bytes_moved()[0] - before < 1000  # No header is read a second time.


OUTSIDE = "outside the sample"
MISTAKES = {
    "image: ../good/s.tif": OUTSIDE,
    "image: /data/s.tif": OUTSIDE,
    "image: ~/s.tif": OUTSIDE,
    r"image: D:\data\s.tif": OUTSIDE,
    "image: s3://other/s.tif": OUTSIDE,
    "image: s.tif\nreference: a/../../good/s.tif": OUTSIDE,
    "markers: {tau: ../good/s.tif}": OUTSIDE,
    "image: s.tif\nmodel: /opt/model": OUTSIDE,
    "image: s.tif\natlas: s3://other/atlas": OUTSIDE,
    "image: s.tif\natlas: ..": OUTSIDE,
    "image: s.tif\nvoxelsize: 1": "Did you mean `voxel_size`",
    "image: [": "not valid YAML",
    'image: "\\U99999999"': "not valid YAML",
    "": "holds no settings",
    "image: sample.yaml": "not in a format",
    "#" * 70_000: "larger than the limit",
}


def test_a_bad_sample_says_why_and_blocks_nobody(drop, stack):
    files = {"good/sample.yaml": "image: s.tif", "good/s.tif": stack}
    expected = {f"bad{n}": message for n, message in enumerate(MISTAKES.values())}
    for name, text in zip(expected, MISTAKES, strict=True):
        files |= {f"{name}/sample.yaml": text, f"{name}/s.tif": stack}
    others = {
        "sample.yaml": ({"sample.yaml": "image: good/s.tif"}, "in no folder"),
        "two": ({"two/sample.yaml": "", "two/sample.yml": ""}, "Keep one"),
        "cut": ({"cut/sample.yaml": "image: s.tif", "cut/s.tif": "II"}, "truncated"),
        "d/s.tif": ({"d/defaults.yaml": "reference: r.tif", "d/s.tif": stack}, "names an image"),
        "e/s.tif": ({"e/defaults.yaml": "model: ../m", "e/s.tif": stack}, "give only its name"),
        "outer": ({"outer/sample.yaml": "image: in/s.tif"}, "holds another sample"),
        "a\tb": ({"a\tb/sample.yaml": "image: s.tif"}, "control character"),
    }
    for name, (more, message) in others.items():
        files, expected[name] = files | more, message
    found = drop.put(files | {"outer/in/sample.yaml": "image: s.tif", "outer/in/s.tif": stack})
    assert {name for name, s in found.items() if not isinstance(s, Bad)} == {"good", "outer/in"}
    assert isinstance(found["good"], Ready) and isinstance(found["outer/in"], Ready)
    for name, message in expected.items():
        assert message in found[name].message


def test_an_atlas_is_never_downloaded_for_a_dropped_sample(drop, stack):
    files = {"a/sample.yaml": "image: s.tif\natlas: allen_mouse_25um", "a/s.tif": stack}
    (state,) = drop.put(files | {"atlases/allen/metadata.json": ""}).values()
    assert state.message.endswith("atlases/allen_mouse_25um/ yet (staged: allen)")


def test_no_settings_make_a_scan_fail_or_leave_the_sample(drop, stack):
    drop.put({"a/s.tif": stack, "b.tif": stack})
    pieces = ["s.tif", "b.tif", "..", ".", "/", "\\\\", "~", "s3:", "a", " ", "\\0", "\\ud800", "%"]
    paths = st.lists(st.sampled_from(pieces), max_size=4).map("".join)
    keys = st.sampled_from(["image", "reference", "atlas", "model", "exclude_regions"])

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(keys, paths, max_size=2))
    def any_settings(stated):
        lines = [f'{key}: "{path}"' for key, path in ({"image": "s.tif"} | stated).items()]
        state = drop.put({"a/sample.yaml": "\n".join(lines)})["a"]
        if isinstance(state, Ready):
            assert {state.settings.image, state.settings.reference} <= {
                drop.store.root / "a/s.tif",
                None,
            }
        else:
            assert state.message.encode()

    any_settings()


def test_slides_wait_for_their_table_and_all_that_it_names(drop):
    found = drop.put({"a/sample.yaml": "slides: list.csv\npixel_size: 5"})
    assert found == {"a": Waiting("0 of 1 files (list.csv is missing)")}
    found = drop.put({"a/list.csv": "image,damage\n1.svs,tear.png\n2.svs,", "a/1.svs": "x"})
    assert found == {"a": Waiting("1 of 3 files (tear.png is missing)")}
    ready = drop.put({"a/2.svs": "x", "a/tear.png": "x"})["a"]
    assert [row.image.name for row in ready.settings.slides] == ["1.svs", "2.svs"]
    assert drop.put({"a/tear.png": "other"})["a"].fingerprint != ready.fingerprint
    for path in "../b/1.svs", "/data/1.svs", "s3://other/1.svs":
        assert "outside the sample" in drop.put({"a/list.csv": f"image\n{path}"})["a"].message
    found = drop.put({"b/sample.yaml": "image: scans", "b/scans/1.jpg": "x", "b/scans/2.jpg": "x"})
    assert found["b"] == Waiting("scans/ is a folder, which needs a manifest.csv of its files")
    found = drop.put({"c/defaults.yaml": "marker: tau", "c/1.svs": "x"})
    assert isinstance(found["c/1.svs"], Ready)
    found = drop.put({"c/defaults.yaml": "anchoring: /data/a.json"})
    assert isinstance(found["c/1.svs"], Bad)
