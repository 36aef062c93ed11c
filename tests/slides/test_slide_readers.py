"""Every format gives the pixels that were written, and only a pixel size that it states."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import downscale_local_mean

from plaquemap import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.series import plane_grid
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.resampled import read_from_pyramid, read_pixels
from tests.slides.drawn import save, section

RGB = np.random.default_rng(0).integers(0, 256, (90, 132, 3), np.uint8)
PART = slice(13, 77), slice(31, 131)


def tiff(folder, pixels=RGB, name="slide.tif", **options):
    tifffile.imwrite(folder / name, pixels, **{"photometric": "rgb"} | options)
    return folder / name


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (RGB, {}),
        (RGB, {"tile": (32, 48), "compression": "zlib"}),
        (RGB, {"rowsperstrip": 7, "compression": "lzw"}),
        (RGB, {"rowsperstrip": 90, "compression": "zlib"}),
        (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate"}),
        (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate", "tile": (16, 16)}),
        (RGB.astype(np.uint16) * 257, {"byteorder": ">"}),
        (np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)]), {"tile": (32, 32)}),
    ],
)
def test_any_layout_of_tiff_gives_its_pixels(tmp_path, pixels, options):
    slide = open_slide(tiff(tmp_path, pixels, **options))
    assert (slide.shape, slide.pixel_um) == (RGB.shape[:2], None)
    np.testing.assert_array_equal(slide.read(*PART), RGB[PART])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (20000, 40000), "resolutionunit": "centimeter"}, (0.25, 0.5)),
        ({"resolution": (50800, 50800), "resolutionunit": "inch"}, (0.5, 0.5)),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (1200, 1200), "resolutionunit": "inch"}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}, (0.5, 0.5)),
        (
            {"imagej": True, "resolution": (2, 4000), "metadata": {"unit": "um", "yunit": "mm"}},
            (0.25, 0.5),
        ),
        ({"ome": True, "metadata": {"PhysicalSizeY": 1.22, "PhysicalSizeX": 1.22}}, (1.22, 1.22)),
        ({"ome": True, "metadata": {"PhysicalSizeY": 1.0, "PhysicalSizeX": 1.0}}, None),
    ],
)
def test_a_printing_resolution_is_no_pixel_size(tmp_path, options, expected):
    assert open_slide(tiff(tmp_path, **options)).pixel_um == expected


def test_a_real_svs_is_read_as_tifffile_reads_it(data):
    path = data / "formats/svs/CMU-1-Small-Region.svs"
    slide, part = open_slide(path), np.s_[1000:2967, 900:2220]
    assert (slide.shape, slide.pixel_um) == ((2967, 2220), (0.499, 0.499))
    np.testing.assert_array_equal(slide.read(*part), tifffile.imread(path)[part])


def test_an_ndpi_is_read_between_its_restart_markers(tmp_path):
    """Hamamatsu's layout: one JPEG for the level, and a tag that lists where its pieces start."""
    picture = tmp_path / "level.jpg"
    Image.fromarray(section(0, shape=(320, 512))[0]).save(
        picture, subsampling=0, restart_marker_blocks=16
    )
    jpeg = picture.read_bytes()
    scan = jpeg.index(b"\xff\xda") + 14
    marks = [n + 2 for n in range(scan, len(jpeg) - 1) if jpeg[n] == 255 and jpeg[n + 1] >> 3 == 26]
    tags = [(65420, "I", 1, 1), (65421, "f", 1, 20.0), (65426, "I", len(marks) + 1, [scan, *marks])]
    options = {"shape": (320, 512, 3), "dtype": "uint8", "rowsperstrip": 320, "metadata": None}
    options |= {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (1, 1)}
    options |= {"resolution": (22000, 22000), "resolutionunit": "centimeter"}
    path = tiff(tmp_path, iter([jpeg]), extratags=[(271, "s", 0, "Hamamatsu"), *tags], **options)
    slide = open_slide(path)
    assert (slide.format, slide.read_width, slide.pixel_um) == ("NDPI", 128, (0.454545,) * 2)
    part = np.s_[101:300, 100:500]
    np.testing.assert_array_equal(slide.read(*part), imagecodecs.jpeg8_decode(jpeg)[part])


def test_a_coarse_copy_comes_from_the_pyramid(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(RGB, subifds=1, tile=(32, 32), photometric="rgb")
        file.write(level := 255 - RGB[:88:4, ::4], subfiletype=1, tile=(32, 32), photometric="rgb")
    slide, raw = open_slide(tmp_path / "slide.ome.tif"), plane_grid(RGB.shape[:2], (1, 1))
    np.testing.assert_array_equal(read_from_pyramid(slide, raw, raw.resampled((1, 4, 4))), level)


def test_pictures_lie_as_viewers_show_them_and_transparency_is_glass(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.dstack([RGB, (RGB[..., 0] > 99) * np.uint8(255)])).save(
        tmp_path / "a.PNG", exif=exif
    )
    slide = open_slide(tmp_path / "a.PNG")
    expected = np.rot90(np.where(RGB[..., :1] > 99, RGB, 255), -1)
    assert slide.shape == (132, 90)
    np.testing.assert_array_equal(slide.read(slice(0, 132), slice(0, 90)), expected)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return open_slide(tiff(tmp_path_factory.mktemp("noise"), tile=(32, 32)))


@given(st.sampled_from([0.7, 1, 2, 2.44, 3, 4]), st.integers(1, 40), st.integers(1, 40))
def test_a_resampled_pixel_is_the_same_in_any_box(noise, pixel_um, height, width):
    raw = plane_grid(noise.shape, (1, 1))
    grid = raw.resampled((1, pixel_um, pixel_um))
    whole = read_pixels(noise, raw, grid)
    *_, last = boxes = list(Box.of(grid.shape).split((1, height, width)))
    for box in boxes[len(boxes) // 2], last:
        np.testing.assert_array_equal(read_pixels(noise, raw, grid, box), whole[box.slices[1:]])
    if pixel_um in (2, 3):
        assert abs(whole - downscale_local_mean(RGB, (pixel_um, pixel_um, 1))).max() <= 0.5


def test_what_is_no_colour_slide_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a colour image"):
        open_slide(save(tmp_path / "grey.png", RGB[..., 0]))
    with pytest.raises(InputError, match="several scenes or focal planes"):
        open_slide(tiff(tmp_path, np.stack([RGB, RGB])))
    for path in tiff(tmp_path, tile=(32, 32)), save(tmp_path / "cut.jpg", RGB):
        path.write_bytes(path.read_bytes()[:-900])
        with pytest.raises(InputError, match="truncated or damaged"):
            open_slide(path).verify()
