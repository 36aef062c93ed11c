"""tifffile fills in what a TIFF lacks with zeros. No way of reading one may pass them on."""

import logging
import os

import numpy as np
import pytest
import tifffile

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images import open_image
from plaquemap.formats.images.tiff_stack import read_stack
from plaquemap.formats.labelled.files import read_objects, read_values
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.masks import read_marked

STACK = np.random.default_rng(0).integers(1, 256, (5, 64, 48), np.uint8)
RGB = np.moveaxis(STACK[:3], 0, -1)
NAMED = r"p_1\.tif is truncated or damaged"


def read_image(path):
    source = open_image(path, 0)
    return source.read(Box.of(source.shape))


def read_folder(path):
    for name in "p_0.tif", "p_2.tif":
        tifffile.imwrite(path.with_name(name), STACK[0])
    return read_image(path.parent)[1]


def read_slide(path):
    return open_slide(path).read(slice(0, 64), slice(0, 48))


# How it is read, what is written, and what should come back.
READERS = {
    "stack": (read_image, STACK, STACK),
    "plane": (read_folder, STACK[0], STACK[0]),
    "colour tile": (read_image, RGB, STACK[:1]),
    "label image": (lambda path: read_objects(open_image(path)) > 0, STACK, STACK > 0),
    "atlas": (read_stack, STACK, STACK),
    "slide": (read_slide, RGB, RGB),
    "mask": (read_marked, STACK[0], STACK[0] > 0),
    "colour mask": (read_marked, RGB, STACK[0] > 0),
    "scribbles": (read_values, STACK[0], STACK[0]),
}
LAYOUTS = {
    "one raw strip": {},
    "raw strips": {"rowsperstrip": 16},
    "raw tiles": {"tile": (16, 16)},
    "packbits": {"rowsperstrip": 16, "compression": "packbits"},
    "lzw": {"rowsperstrip": 16, "compression": "lzw", "predictor": True},
    "zlib tiles": {"tile": (16, 16), "compression": "zlib"},
    "imagej": {"imagej": True, "rowsperstrip": 16},
    "imagej zlib": {"imagej": True, "rowsperstrip": 16, "compression": "zlib"},
    "ome": {"ome": True, "rowsperstrip": 16},
    "ome zstd tiles": {"ome": True, "tile": (16, 16), "compression": "zstd"},
}


@pytest.fixture(autouse=True)
def _unheard():
    """tifffile's only sign is a log line, and a program may well have those turned off."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def write(folder, pixels, options):
    axes = {RGB.shape: "YXS", STACK.shape: "ZYX"}.get(pixels.shape, "YX")
    colours = "rgb" if axes == "YXS" else "minisblack"
    path = folder / "p_1.tif"
    tifffile.imwrite(path, pixels, photometric=colours, metadata={"axes": axes}, **options)
    return path


def change_last_page(path, name, change):
    with tifffile.TiffFile(path, mode="r+") as file:
        page = file.pages[-1]
        tag = page.tags[("Tile" if page.is_tiled else "Strip") + name]
        tag.overwrite(change(tag.value))


def cut_file(path):
    with tifffile.TiffFile(path) as file:
        page = file.pages[-1]
        os.truncate(path, page.dataoffsets[-1] + page.databytecounts[-1] // 2)


def halve_last_piece(path):
    change_last_page(path, "ByteCounts", lambda counts: (*counts[:-1], counts[-1] // 2))


def encode_half_of_last_piece(path):
    """A sound stream of too few pixels, about which no decompressor can complain."""
    with tifffile.TiffFile(path) as file:
        page = file.pages[-1]
        half = bytes(range(1, 129)) * (np.prod(page.chunks) // 256)
        encoded = bytes(tifffile.TIFF.COMPRESSORS[page.compression](half))
    with path.open("r+b") as file:
        file.seek(page.dataoffsets[-1])
        file.write(encoded)
    change_last_page(path, "ByteCounts", lambda counts: (*counts[:-1], len(encoded)))


def unlist_last_piece(path):
    for name in "Offsets", "ByteCounts":
        change_last_page(path, name, lambda values: values[:-1] or (0,))


@pytest.mark.parametrize(
    "damage", [cut_file, halve_last_piece, encode_half_of_last_piece, unlist_last_piece]
)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reader", READERS)
def test_missing_pixels_are_refused_by_name(tmp_path, reader, layout, damage):
    read, pixels, expected = READERS[reader]
    path = write(tmp_path, pixels, LAYOUTS[layout])
    np.testing.assert_array_equal(read(path), expected, strict=True)
    damage(path)
    with pytest.raises(InputError, match=NAMED):
        read(path)


@pytest.mark.parametrize("reader", ["colour tile", "slide", "colour mask"])
def test_a_cut_jpeg_tile_is_not_read_as_grey(tmp_path, reader):
    path = write(tmp_path, RGB, {"tile": (32, 48), "compression": "jpeg"})
    cut_file(path)
    with pytest.raises(InputError, match=NAMED):
        READERS[reader][0](path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("reader", ["stack", "label image", "atlas"])
def test_pages_that_the_metadata_promises_are_not_made_up(tmp_path, reader, kind, compression):
    path = write(tmp_path, STACK, kind | {"compression": compression})
    with tifffile.TiffFile(path) as file:
        description = file.pages.first.description.encode()
    options = {"photometric": "minisblack", "compression": compression, "metadata": None}
    tifffile.imwrite(path, STACK[:-1], description=description, **options)
    with pytest.raises(InputError, match=NAMED):
        READERS[reader][0](path)


@pytest.mark.parametrize("reader", sorted(READERS.keys() - {"slide"}))
def test_a_tile_that_was_never_written_is_refused(tmp_path, reader):
    read, pixels, _ = READERS[reader]
    path = write(tmp_path, pixels, LAYOUTS["zlib tiles"])
    change_last_page(path, "ByteCounts", lambda counts: (*counts[:-1], 0))
    with pytest.raises(InputError, match=NAMED):
        read(path)


def test_a_mask_may_have_one_bit_a_pixel(tmp_path):
    tifffile.imwrite(tmp_path / "bits.tif", STACK[0] > 99)
    np.testing.assert_array_equal(read_marked(tmp_path / "bits.tif"), STACK[0] > 99)


def test_scribbles_are_one_plane(tmp_path):
    with pytest.raises(InputError, match=r"p_1\.tif holds several planes"):
        read_values(write(tmp_path, STACK, {}))
