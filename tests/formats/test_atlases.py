import json
import os
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from scipy import ndimage

from plaquemap import InputError, import_atlas
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.geometry import Grid, Volume
from plaquemap.formats.atlases import atlas_fingerprint, load_atlas, write_atlas
from plaquemap.formats.nifti_writer import write_nifti
from tests.registration.phantoms import small_atlas, turned

ATLAS = small_atlas()


def assert_is_the_atlas(loaded):
    assert (loaded.grid, loaded.structures) == (ATLAS.grid, ATLAS.structures)
    for name in "template", "annotation", "hemispheres":
        assert np.array_equal(getattr(loaded, name), getattr(ATLAS, name))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def v2(tmp_path):
    write_atlas(ATLAS, tmp_path / "toy_40um_v1.2")
    return tmp_path / "toy_40um_v1.2"


@pytest.fixture
def v3(tmp_path, v2):
    """BrainGlobe's shared layout, in which a finer level of each pyramid was never downloaded."""
    root = tmp_path / "v3" / "brainglobe-atlasapi"
    for name, array in {
        "templates/t/3_0/template": ATLAS.template,
        "annotation-sets/a/3_0/annotations_compressed": ATLAS.annotation,
    }.items():
        group = zarr.open_group(root / f"{name}.ome.zarr", mode="w")
        group.create_array("s0", shape=[2 * n for n in array.shape], dtype=array.dtype)
        group.create_array("s1", data=array)
    rows = [
        f"{s.id},{s.parent_id or ''},{s.name},{s.acronym},#{bytes(s.rgb).hex()}"
        for s in ATLAS.structures
    ]
    header = "identifier,parent_identifier,name,abbreviation,color_hex_triplet"
    folder = root / "atlases" / "toy_40um" / "3_0"
    for place in folder, root / "terms":
        place.mkdir(parents=True)
    (root / "terms" / "terminology.csv").write_text("\n".join([header, *rows]))
    shutil.copy(v2 / "metadata.json", folder / "manifest.json")
    labels = {"location": "/annotation-sets/a/3_0", "template": {"location": "/templates/t/3_0"}}
    parts = {"annotation_set": labels, "terminology": {"location": "/terms"}}
    edit_json(folder / "manifest.json", symmetric=True, **parts)
    return folder


def test_version_2_and_3_folders_hold_the_same_atlas(v2, v3):
    for folder in v2, v3, v3.parent:
        assert_is_the_atlas(load_atlas(str(folder)))


def test_a_folder_in_another_orientation_is_turned_to_asr(v2):
    for path in v2.glob("*.tiff"):
        tifffile.imwrite(path, stored := turned(tifffile.imread(path), "lpi"))
    edit_json(v2 / "metadata.json", orientation="lpi", shape=stored.shape)
    assert_is_the_atlas(load_atlas(str(v2)))


def test_chunks_that_were_never_downloaded_are_missing_and_not_blank(v3):
    shutil.rmtree(v3.parents[2] / "templates/t/3_0/template.ome.zarr/s1/c")
    with pytest.raises(InputError, match="lacks the voxels"):
        load_atlas(str(v3))


def test_installed_names_and_mistyped_ones_open_no_connection(tmp_path, v2, v3):
    v2.rename(tmp_path / "v3" / "old_40um_v1.2")
    (tmp_path / "bg_config.conf").write_text(f"[default_dirs]\nbrainglobe_dir = {tmp_path / 'v3'}")
    script = """
import os, sys
reaching_out = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
sys.addaudithook(lambda event, _: event in reaching_out and os._exit(3))
from plaquemap import InputError
from plaquemap.formats.atlases import load_atlas
import plaquemap.registration.elastix
print(load_atlas("toy_40um").grid == load_atlas("old_40um").grid)
try:
    load_atlas("allen_mouse_25")
except InputError as error:
    print(error)
"""
    environment = os.environ | {"BRAINGLOBE_CONFIG_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.startswith("True\n")
    assert "such as allen_mouse_25um" in printed


def test_the_fingerprint_follows_the_files(v2):
    before = atlas_fingerprint(str(v2))
    assert atlas_fingerprint(str(v2)) == before
    tifffile.imwrite(v2 / "annotation.tiff", ATLAS.annotation[::-1])
    assert atlas_fingerprint(str(v2)) != before


@pytest.mark.parametrize(
    ("file", "keep", "message"),
    [
        ("metadata.json", None, "not an atlas"),
        ("metadata.json", 40, "not BrainGlobe's"),
        ("structures.json", 40, "damaged"),
        ("reference.tiff", None, "lacks the voxels"),
        ("annotation.tiff", 4000, "damaged|has shape"),
    ],
)
def test_a_damaged_folder_is_explained(v2, file, keep, message):
    content = (v2 / file).read_bytes()
    (v2 / file).unlink()
    if keep:
        (v2 / file).write_bytes(content[:keep])
    with pytest.raises(InputError, match=message):
        load_atlas(str(v2))


def import_arrays(folder, template, labels, names):
    """Stores asr arrays as Waxholm does, in RAS."""
    for name, array in ("t.nii", template), ("l.nii", labels):
        array = turned(array, "lpi")
        write_nifti(folder / name, Volume(array, Grid(array.shape, (40.0,) * 3), "lpi"))
    result = import_atlas(folder / "t.nii", folder / "l.nii", names, folder / "out")
    return load_atlas(str(folder / "out")), result.summary()


def test_import_keeps_the_true_midline_and_takes_the_skull_off(tmp_path, v2):
    margins = ((4, 4), (4, 4), (17, 4))
    labels, template = np.pad(ATLAS.annotation, margins), np.pad(ATLAS.template, margins)
    skull = ndimage.binary_dilation(labels, iterations=3) & (labels == 0)
    head = np.where(skull, 5000, template)
    atlas, _ = import_arrays(tmp_path, head, labels, v2 / "structures.json")
    assert atlas.structures == ATLAS.structures
    assert np.array_equal(atlas.annotation, labels)
    assert np.array_equal(atlas.template, template * (labels > 0))
    assert np.array_equal(atlas.hemispheres, np.pad(ATLAS.hemispheres, margins, mode="edge"))


def test_a_few_nameless_labels_are_kept_and_reported(tmp_path, v2):
    labels = ATLAS.annotation.copy()
    labels[30, 20, 20:24] = 77
    atlas, summary = import_arrays(tmp_path, ATLAS.template, labels, v2 / "structures.json")
    assert "lacks 1 labels (77)" in summary
    assert (atlas.structures[-1].id, atlas.structures[-1].parent_id) == (77, 1)


@pytest.mark.parametrize(
    ("template", "labels", "message"),
    [
        (ATLAS.template, (ATLAS.annotation * 3).astype(np.float32), "rounds them"),
        (ATLAS.template, ATLAS.annotation * 100, "belongs to these labels"),
        (ATLAS.template, ATLAS.template / 7, "not ids"),
        (ATLAS.template, ATLAS.annotation * 0, "all 0"),
        (ATLAS.template[10:], ATLAS.annotation, "same release"),
        (np.roll(ATLAS.template, 19, axis=1), ATLAS.annotation, "same space"),
    ],
)
def test_import_refuses_files_that_do_not_belong_together(tmp_path, v2, template, labels, message):
    with pytest.raises(InputError, match=message):
        import_arrays(tmp_path, template, labels, v2 / "structures.json")
    assert not (tmp_path / "out" / "metadata.json").exists()


def test_an_unknown_nrrd_needs_its_geometry_given(tmp_path, v2):
    files = [tmp_path / "t.nrrd", tmp_path / "l.nrrd", v2 / "structures.json", tmp_path / "out"]
    for path, array in zip(files, (ATLAS.template, ATLAS.annotation), strict=False):
        sitk.WriteImage(sitk.GetImageFromArray(array.T), path)
    with pytest.raises(InputError, match="--voxel-size"):
        import_atlas(*files)
    with pytest.raises(InputError, match="--orientation"):
        import_atlas(*files, voxel_size=(40, 40, 40))
    import_atlas(*files, voxel_size=(40, 40, 40), orientation="asr")
    assert np.array_equal(load_atlas(str(files[-1])).annotation, ATLAS.annotation)


def test_allens_own_files_import_despite_their_header(data, tmp_path):
    allen = data / "atlas_allen_mouse"
    files = "template_200.nii.gz", "annotation_50.nrrd", "structure_tree.csv"
    import_atlas(*(allen / file for file in files), tmp_path)
    atlas = load_atlas(str(tmp_path))
    by_id = {structure.id: structure for structure in atlas.structures}
    coarse = nib.load(allen / "annotation_100.nii.gz").dataobj
    assert np.array_equal(atlas.annotation[::2, ::2, ::2], coarse)
    assert atlas.annotation.max() == 614454277
    assert by_id[by_id[315].parent_id].acronym == "CTXpl"
    assert atlas.hemispheres[0, 0, 113:115].tolist() == [RIGHT, LEFT]


def test_waxholms_first_244_planes_are_left(data, tmp_path):
    waxholm = data / "atlas_waxholm_rat"
    stored = nib.load(waxholm / "v4_labels_39um.nii.gz")
    labels = nib.Nifti1Image(np.asarray(stored.dataobj)[:, ::8, ::8], None, stored.header)
    nib.save(labels, tmp_path / "l.nii")
    import_atlas(tmp_path / "l.nii", tmp_path / "l.nii", waxholm / "v4_labels.txt", tmp_path / "a")
    atlas = load_atlas(str(tmp_path / "a"))
    assert atlas.hemispheres[0, 0, ::-1].tolist() == [LEFT] * 244 + [RIGHT] * 268
    assert len(atlas.structures) == 223
