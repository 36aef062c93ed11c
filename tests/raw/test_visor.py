"""Oblique stacks come out upright and in place, and what is wrong with a .vsr is named."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from hypothesis import given
from hypothesis import strategies as st

import plaquemap
from plaquemap import InputError
from plaquemap.core.acquisition import Slant
from plaquemap.core.geometry import Box
from plaquemap.core.source import ArraySource
from plaquemap.formats.images import open_image
from plaquemap.formats.tiles.sources import open_tile
from plaquemap.formats.visor.slices import read_vsr
from plaquemap.simulate.acquisition import Microscope, write_slice
from plaquemap.stitching.deskew import Deskewed, corner_um
from plaquemap.stitching.sharpening import read_sharpened, sharpen

TAKE = "visor_raw_images/slice_1_10x.zarr"
IN_SLICE = "visor_recon_transforms/me_20250101/slice_1_10x/raw_to_slice"
SPOTS_UM = np.array([[30, 40, 50], [70, 150, 120], [50, 230, 30]])


def signed(low, high):
    return st.floats(low, high) | st.floats(-high, -low)


@given(signed(1, 4), signed(0.5, 2), st.floats(-2, 2), signed(0.5, 2), st.floats(1, 1.9))
def test_a_ramp_is_set_upright_however_the_axes_run_and_boxes_are_cut(frame, row, lean, column, by):
    slant = Slant(x_per_frame=frame, z_per_row=row, x_per_row=lean, y_per_column=column)
    f, r, c = np.indices((30, 9, 5))
    z, y, x = r * row, c * column, f * frame + r * lean
    step = by * abs(frame)
    upright = Deskewed(ArraySource((1000 + x + 3 * z + 7 * y).astype(np.float32)), slant, step)
    whole = upright.read(Box.of(upright.shape))
    corner = np.add(corner_um(f.shape, slant), (0, 0, (step - abs(frame)) / 2))
    z, y, x = np.moveaxis(
        np.moveaxis(np.indices(whole.shape), 0, -1) * upright.voxel_um + corner, -1, 0
    )
    frames = (x - z / row * lean) / frame
    inside, outside = abs(frames - 14.5) < 13, abs(frames - 14.5) > 15.01
    assert abs(whole - (1000 + x + 3 * z + 7 * y))[inside].max() < 0.1 * abs(frame)
    assert not whole[outside].any()
    for box in Box.of(whole.shape).split((5, 3, 11)):
        np.testing.assert_allclose(upright.read(box), whole[box.slices], rtol=1e-6)


def test_sharpening_undoes_the_spread_of_an_interpolation_and_keeps_the_light():
    x = np.arange(40.0)
    spot = np.exp(-((x - 20) ** 2) / 8)
    image = np.broadcast_to(np.pad(100 + 1000 * spot, (3, 0)), (3, 3, 43))
    sharp = sharpen(image, [0.2, 0.2, 0.25])
    light = np.convolve(sharp[1, 1, 3:] - 100, [0.5, 0.5])[1:]
    assert light.sum() == pytest.approx(1000 * spot.sum(), rel=1e-4)
    assert np.average((x - 19.5) ** 2, weights=light) == pytest.approx(4, abs=0.01)
    assert not sharp[..., :3].any()
    for box in Box.of(image.shape).split((2, 2, 7)):
        part = read_sharpened(ArraySource(image), box, [0.2, 0.2, 0.25])
        np.testing.assert_array_equal(part, sharp[box.slices])


def imaged(vsr, **optics):
    add_slice(vsr, 1, **optics)
    return vsr


def add_slice(vsr, number, jitter_um=0, **optics):
    places = np.moveaxis(np.indices((25, 70, 40)), 0, -1) * 4.0
    squares = ((places[..., None, :] - SPOTS_UM) ** 2).sum(axis=-1)
    light = (10_000 * np.exp(-squares / 72)).sum(axis=-1).astype(np.float32)
    microscope = Microscope(
        2.0, columns=90, overlap=0.35, jitter_um=jitter_um, vignetting=0, **optics
    )
    return write_slice(vsr, number, [light, light / 2], (4.0, 4.0, 4.0), microscope, 0)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return imaged(tmp_path_factory.mktemp("visor") / "spots.vsr")


@pytest.fixture
def vsr(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / whole.name)


def assert_round_and_in_place(found, origin_um=(0, 60_000, 20_000), section=0):
    """In the frame of the first stack's stage position, where the simulator put the spots."""
    seen = 0
    for tile in found.sections[section].tiles:
        image = open_tile(tile.files[0]).read(Box.of(tile.shape))
        places = (np.argwhere(image > 4000) + tile.stage_px) * found.voxel_um - origin_um
        for spot in SPOTS_UM:
            near = places[np.linalg.norm(places - spot, axis=1) < 25]
            if len(near) > 50:
                seen += 1
                assert np.linalg.norm(near.mean(axis=0) - spot) < 1
                assert abs(np.corrcoef(near.T)[0, 2]) < 0.15
    assert seen == 4  # One lies in the overlap.


@pytest.mark.parametrize(("step", "angle"), [(3.5, None), (-3.5, None), (3.5, 135), (3.5, 60)])
def test_spots_lie_where_they_were_planted(tmp_path, step, angle):
    vsr = imaged(tmp_path / "a.vsr", step_um=step, degrees=angle or 45)
    assert_round_and_in_place(read_vsr(vsr, angle=angle))


@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 0, 1]])
def test_a_stored_transform_overrules_the_usual_angle(tmp_path, axes):
    vsr = imaged(tmp_path / "a.vsr", degrees=120)
    matrix = np.array([[0, 3**0.5, 0], [0, 0, 2], [3.5, 1, 0]])[axes]
    folder = vsr / "visor_recon_transforms/me_20250101/slice_1_10x/raw_to_ortho/0/0"
    folder.mkdir(parents=True)
    sitk.WriteTransform(sitk.AffineTransform(matrix.ravel(), (0, 0, 0)), folder / "affine.tfm")
    assert_round_and_in_place(read_vsr(vsr))
    (folder / "affine.tfm").write_text("Transform: AffineTransform_double_3_3\nParameters: 1 2")
    with pytest.raises(InputError, match=r"affine\.tfm.*--sheet-angle"):
        read_vsr(vsr)


def placed_in_slice(vsr, step=3.5, axes=(0, 1, 2), jitter_um=10, unit_um=1):
    """A sheet at 120°, a stage that errs, and a raw_to_slice for each stack that knows of both."""
    errors_um = add_slice(vsr, 1, jitter_um, step_um=step, degrees=120)
    stacks = json.loads((vsr / TAKE / "zarr.json").read_text())["attributes"]["visor"]
    frames = json.loads((vsr / TAKE / "0/zarr.json").read_text())["shape"][2]
    matrix, centre = np.array([[0, 3**0.5, 0], [0, 0, 2], [step, 1, 0]]), np.array([7.0, 11, 13])
    for stack, error_um in zip(stacks["visor_stacks"], errors_um, strict=True):
        x, y = 1000 * np.subtract(stack["position"], (20, 60))
        first_um = error_um + np.array([0, y, x + (frames - 1) * max(0, -step)])
        own, shift = matrix[list(axes)] / unit_um, first_um[list(axes)] / unit_um
        transform = sitk.AffineTransform(own.ravel(), shift + own @ centre - centre, centre)
        folder = vsr / IN_SLICE / f"{stack['index']}/0"
        folder.mkdir(parents=True)
        sitk.WriteTransform(transform, folder / "affine.tfm")
    return vsr


@pytest.mark.parametrize(("step", "axes"), [(3.5, (0, 1, 2)), (-3.5, (2, 1, 0))])
def test_raw_to_slice_undoes_the_stages_errors(tmp_path, step, axes):
    vsr = placed_in_slice(tmp_path / "a.vsr", step, axes)
    found = read_vsr(vsr)
    assert_round_and_in_place(found, (0, 0, 0))
    assert all(tile.files[0].slant == tile.files[1].slant for tile in found.sections[0].tiles)
    with pytest.raises(AssertionError):
        assert_round_and_in_place(read_vsr(vsr, angle=120))
    # Other steps stretch a stack from its near end, whichever way it was scanned.
    longer = read_vsr(vsr, (4.2, 2, 2))
    assert longer.voxel_um == pytest.approx((3**0.5, 2, 4.2))
    for ours, theirs in zip(longer.sections[0].tiles, found.sections[0].tiles, strict=True):
        assert ours.stage_px[2] * 4.2 == pytest.approx(theirs.stage_px[2] * 3.5)


@pytest.mark.parametrize("step", [3.5, -3.5])
def test_stacks_without_a_raw_to_slice_take_its_angle_and_the_stages_position(tmp_path, step):
    vsr = placed_in_slice(tmp_path / "a.vsr", step, jitter_um=0)
    add_slice(vsr, 2, step_um=-step, degrees=120)
    assert_round_and_in_place(read_vsr(vsr), section=1)
    shutil.rmtree(vsr / IN_SLICE / "1")
    assert_round_and_in_place(read_vsr(vsr))


def test_a_transform_in_another_unit_is_refused(tmp_path):
    vsr = placed_in_slice(tmp_path / "a.vsr", unit_um=4)
    with pytest.raises(InputError, match=r"steps of 0.875 × 0.5 × 0.5.*3.5 × 2 × 2 µm"):
        read_vsr(vsr)


def test_given_steps_replace_wrong_ones_beside_a_true_transform(tmp_path):
    def unscale(group):
        group["attributes"]["ome"]["multiscales"][0]["coordinateTransformations"] = []

    vsr = placed_in_slice(tmp_path / "a.vsr")
    edit(vsr / TAKE / "zarr.json", unscale)
    assert_round_and_in_place(read_vsr(vsr, (3.5, 2, 2)), (0, 0, 0))


def test_stitch_joins_the_stacks_of_both_channels(whole, tmp_path):
    plaquemap.stitch(whole, tmp_path)
    first, second = (open_image(tmp_path / "image.ome.zarr", channel) for channel in (0, 1))
    bright = first.read(Box.of(first.shape)) > 5100
    assert bright.sum() * np.prod(first.voxel_um) == pytest.approx(3 * 4.19 * 7.06**3, rel=0.25)
    assert np.median(second.read(Box.of(second.shape))[bright]) == pytest.approx(3200, rel=0.2)


def test_the_makers_sample_is_read_with_its_takes_and_transform(data):
    vsr = data / "formats/visor/VISOR001.vsr"
    found = read_vsr(vsr)
    assert found.channels == ("488", "561", "405", "640")
    assert found.voxel_um == pytest.approx((0.87643, 1.03, 3.5), rel=1e-4)
    first, second = found.sections[0].tiles
    assert np.subtract(second.stage_px, first.stage_px) * found.voxel_um == pytest.approx(
        [0, 2000, 0]
    )
    stored = zarr.open_array(vsr / "visor_raw_images/slice_1_10x_1.zarr/0", mode="r")[1, 1]
    top = open_tile(second.files[3]).read(Box.of((1, 4, 4)))[0]
    np.testing.assert_array_equal(top, stored[:, 0].T)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def truncate(vsr):
    shard = vsr / TAKE / "0/c/1/0/0/0/0"
    shard.write_bytes(shard.read_bytes()[:-1000])


def restate(key, field, value):
    def change(group):
        group["attributes"]["visor"][key][1][field] = value

    return lambda vsr: edit(vsr / TAKE / "zarr.json", change)


def select(name, *channels):
    row = {"name": name, "channels": channels}
    return lambda vsr: edit(vsr / "visor_raw_images/selected.json", lambda rows: rows.append(row))


def retake(vsr):
    shutil.copytree(vsr / TAKE, vsr / "visor_raw_images/slice_1_10x_1.zarr")
    select("slice_1_10x_1", "488")(vsr)


def shorter_retake(vsr):
    retake(vsr)
    array = vsr / "visor_raw_images/slice_1_10x_1.zarr/0/zarr.json"
    edit(array, lambda stated: stated["shape"].__setitem__(2, 20))
    edit(vsr / "visor_raw_images/selected.json", lambda rows: rows[0]["channels"].remove("488"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda vsr: shutil.rmtree(vsr / TAKE / "0/c/1/1"), "stack_2, channel 561.*missing"),
        (truncate, "stack_2, channel 488.*truncated"),
        (restate("visor_stacks", "position", [20, 60]), "stack_1 and stack_2 are duplicates"),
        (restate("visor_stacks", "position", "here"), r"visor_stacks\.1\.position"),
        (restate("channels", "velocity", 2), "8 µm apart.*--voxel-size"),
        (retake, "slice_1_10x and slice_1_10x_1 hold channel 488"),
        (shorter_retake, "slice_1_10x_1 has 2 stacks of"),
        (select("slice_2_10x", "488"), r"slice_2_10x\.zarr is missing"),
        (select("../../elsewhere", "488"), "Name takes like"),
    ],
)
def test_damage_is_named_before_any_work(vsr, tmp_path, damage, message):
    damage(vsr)
    with pytest.raises(InputError, match=message):
        plaquemap.run(vsr, tmp_path / "out", channel=0)
    assert not (tmp_path / "out").exists()


def test_check_names_the_channels_and_takes_a_wavelength(whole, tmp_path):
    with pytest.raises(InputError, match=r"0 \(488\).*1 \(561\).*--channel"):
        plaquemap.check(whole)
    checked = plaquemap.check(whole, channel=561, preview=tmp_path / "preview.png")
    assert checked.sample.markers["plaque"].index == 1
    assert checked.facts["Tiles"].startswith("2 (VISoR, deskewed at 45°)")
