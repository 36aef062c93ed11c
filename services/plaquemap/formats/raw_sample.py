"""From what a microscope wrote to a sample: tiles, oblique stacks and thick sections."""

from collections.abc import Collection

import numpy as np

from plaquemap.core.acquisition import Acquisition, Section, Tile, TileFile
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, triple
from plaquemap.core.places import Place, parse_place
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.settings import Settings
from plaquemap.formats.images import open_image
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.thick_sections import holds_sections, section_entries
from plaquemap.formats.tiles import find_tiles, holds_tiles, list_tiles
from plaquemap.formats.visor import is_vsr
from plaquemap.store.inputs import InputPath, reach

_LARGEST_FIELD_UM = 300_000


def is_raw(settings: Settings) -> bool:
    """Whether the sample has to be assembled before it can be analysed."""
    image = settings.marker_images[0]
    assert image
    return is_vsr(image) or in_sections(reach(image), settings) or _is_tiled(image, settings)


def in_sections(image: InputPath, settings: Settings) -> bool:
    return bool(settings.thick_sections or settings.thickness) or holds_sections(image)


def chosen_channels(settings: Settings) -> list[tuple[Place, int | None]]:
    """The image and channel of each marker, and last those of the reference."""
    numbers = [marker.channel for marker in settings.markers.values()] or [settings.channel]
    chosen = list(zip(settings.marker_images, numbers, strict=True))
    if settings.reference or settings.reference_channel is not None:
        chosen.append((settings.reference or settings.image, settings.reference_channel))
    return [(image.absolute(), number) for image, number in chosen if image]


def describe_raw(settings: Settings, only: Collection[int] | None = None) -> Sample:
    """Check every tile's header. The grid is the stage's estimate, until the sample is assembled.

    `only` holds the numbers of the sections that have arrived, while others are still to come.
    """
    _refuse_unsuited(settings)
    chosen = chosen_channels(settings)
    found = {image: _acquisition(image, settings, only) for image in dict(chosen)}
    picked = [(found[image], _channel_index(found[image], number)) for image, number in chosen]
    acquisition = _combined(picked)
    _check_counts(acquisition, settings, whole=only is None)
    grid = _expected_grid(acquisition, settings.thickness)
    channels = [
        Channel(
            path=own.path,
            index=index,
            grid=grid,
            fingerprint="",  # Each tile has its own.
            dtype=own.dtype,
            read_unit=(1, 1, 1),
            slow_axis=0,
            stated_orientation=None,
        )
        for own, index in picked
    ]
    names = list(settings.markers) or [settings.marker]
    return Sample(
        markers=dict(zip(names, channels, strict=False)),
        reference=channels[-1] if len(channels) > len(names) else None,
        orientation=settings.orientation,
        acquisition=acquisition,
    )


def raw_images(image: InputPath, settings: Settings) -> list[InputPath]:
    """The lists and images that make up anything but a .vsr, section by section."""
    images: list[InputPath] = []
    for section in _entries(image, settings).values():
        if _is_tiled(section, settings):
            listing = list_tiles(section, settings.overlap)
            images += [listing.path] * listing.path.is_file()
            images += [path for entry in listing.entries for path in entry.paths]
        else:
            images.append(section)
    return list(dict.fromkeys(images))


def _is_tiled(image: Place, settings: Settings) -> bool:
    return settings.overlap is not None or holds_tiles(image)


def _refuse_unsuited(settings: Settings) -> None:
    if settings.full_resolution:
        raise InputError(
            "`run` makes no full-size copy of raw tiles. Leave out --full-resolution, and use "
            "`plaquemap stitch` for that."
        )
    if settings.reference_voxel_size:
        raise InputError(
            "The reference of raw tiles must be another channel of the same tiles. Leave out "
            "--reference-voxel-size."
        )
    if settings.atlas and not settings.orientation:
        raise InputError(
            "An atlas needs the sample's orientation, and tiles do not state it. Give "
            "--orientation, such as asr: the sides at the first section or plane, top row and "
            "left column. `plaquemap check` without --atlas draws the tiles to help."
        )


def _entries(image: InputPath, settings: Settings) -> dict[int, InputPath]:
    if not in_sections(image, settings):
        return {1: image}
    if settings.thick_sections == 1 and not holds_sections(image):
        return {1: image}
    if entries := section_entries(image):
        return entries
    raise InputError(
        f"{image} holds no sections. Give a folder with an image, or a folder of tiles, for each "
        "section, named section_1, section_2 and so on. For one section, give --thick-sections 1."
    )


def _acquisition(image: Place, settings: Settings, only: Collection[int] | None) -> Acquisition:
    def wanted(number: int) -> bool:
        return number not in settings.lost and (only is None or number in only)

    if is_vsr(image):
        from plaquemap.formats.visor.slices import read_vsr

        found = read_vsr(image, settings.voxel_size, settings.sheet_angle, wanted)
        cut = bool(settings.thick_sections or settings.thickness) or len(found.sections) > 1
        return found.model_copy(update={"thick": cut or only is not None})
    entries = _entries(reach(image), settings)
    parts = {n: _section(path, settings) for n, path in entries.items() if wanted(n)}
    if not parts:
        raise InputError(f"Every section of {image} is listed under `lost`. Correct that list.")
    first = next(iter(parts.values()))
    for part in parts.values():
        _compare(first, part)
    sections = tuple(Section(number=n, tiles=part.sections[0].tiles) for n, part in parts.items())
    thick = in_sections(reach(image), settings)
    return first.model_copy(update={"path": image, "sections": sections, "thick": thick})


def _section(path: InputPath, settings: Settings) -> Acquisition:
    place = parse_place(path)
    if _is_tiled(place, settings):
        found = find_tiles(place, settings.voxel_size, settings.overlap)
    else:
        reader = open_image(place, 0)
        reader.verify()
        files = [
            TileFile(
                path=place, channel=number, fingerprint=open_image(place, number).fingerprint()
            )
            for number in range(reader.channels)
        ]
        tile = Tile(name=path.name, shape=reader.shape, stage_px=(0, 0, 0), files=files)
        found = Acquisition(
            path=place,
            layout="one image for each section",
            sections=[Section(tiles=[tile])],
            channels=map(str, range(reader.channels)),
            dtype=reader.dtype.name,
            voxel_um=settings.voxel_size or reader.voxel_um,
        )
    if found.sections[0].tiles[0].shape[0] == 1:
        raise InputError(
            f"{path} is a single plane, not a 3D image. Give stacks, or use `plaquemap stitch`."
        )
    if found.voxel_um is None:
        raise InputError(
            f"{path} does not state its voxel size. Give it in µm with --voxel-size Z Y X."
        )
    return found


def _compare(first: Acquisition, other: Acquisition) -> None:
    def kind(found: Acquisition) -> str:
        assert found.voxel_um
        return f"{len(found.channels)} channels of {found.dtype} at {spell_um(found.voxel_um)}"

    if kind(first) != kind(other):
        raise InputError(
            f"{other.path} has {kind(other)}, but {first.path} has {kind(first)}. Image all "
            "sections alike, or give the right --voxel-size."
        )


def _channel_index(found: Acquisition, number: int | None) -> int:
    """A wavelength will do for a channel's number."""
    if number is None and len(found.channels) == 1:
        return 0
    if number is not None and number < len(found.channels):
        return number
    if str(number) in found.channels:
        return found.channels.index(str(number))
    listed = [
        str(n) if name == str(n) else f"{n} ({name})" for n, name in enumerate(found.channels)
    ]
    raise InputError(
        f"{found.path} has the channels {name_some(listed, 16)}. Choose one with --channel (for "
        "a reference, --reference-channel)."
    )


def _combined(picked: list[tuple[Acquisition, int]]) -> Acquisition:
    """The first one's tiles, with just the picked channels in their order."""

    def layout(found: Acquisition) -> list[tuple[int, list[list[float]]]]:
        return [
            (s.number, np.hstack([s.shapes, (s.stage_px - s.stage_px[0]).round()]).tolist())
            for s in found.sections
        ]

    first = picked[0][0]
    if odd := [found.path for found, _ in picked if layout(found) != layout(first)]:
        raise InputError(
            f"{odd[0]} and {first.path} differ in their sections, or in the number, size or "
            "positions of their tiles. All channels must be of the same tiles."
        )
    sections = []
    for s, section in enumerate(first.sections):
        tiles = [
            tile.model_copy(
                update={"files": tuple(own.sections[s].tiles[t].files[c] for own, c in picked)}
            )
            for t, tile in enumerate(section.tiles)
        ]
        sections.append(Section(number=section.number, tiles=tiles))
    names = tuple(own.channels[c] for own, c in picked)
    dtype = np.result_type(*(own.dtype for own, _ in picked)).name
    return first.model_copy(update={"sections": tuple(sections), "channels": names, "dtype": dtype})


def _check_counts(found: Acquisition, settings: Settings, whole: bool) -> None:
    numbers = [section.number for section in found.sections]
    if whole and settings.thick_sections not in (None, len(numbers)):
        raise InputError(
            f"{found.path} has {len(numbers)} sections, numbered from {numbers[0]} to "
            f"{numbers[-1]}, but {settings.thick_sections} are declared. Restore the missing "
            "ones, or correct the count, which leaves out lost sections."
        )
    for tile in (tile for section in found.sections for tile in section.tiles):
        if settings.planes not in (None, tile.shape[0]) and not tile.files[0].slant:
            raise InputError(
                f"{tile.files[0].path} has {tile.shape[0]:,} planes, but {settings.planes:,} are "
                "declared. Restore the missing planes, or correct the count."
            )


def _expected_grid(found: Acquisition, thickness_um: float | None) -> Grid:
    assert found.voxel_um
    spans = [(s.stage_px + s.shapes).max(axis=0) - s.stage_px.min(axis=0) for s in found.sections]
    shape = np.max(spans, axis=0)
    if (extent_um := max(shape * found.voxel_um)) > _LARGEST_FIELD_UM:
        raise InputError(
            f"The tiles of {found.path} span {extent_um / 1000:,.0f} mm, which no stage does. "
            "Check the units of their positions, and that --voxel-size is in µm."
        )
    count = found.sections[-1].number - found.sections[0].number + 1
    shape[0] = count * (thickness_um / found.voxel_um[0] if thickness_um else shape[0])
    return Grid(triple(np.ceil(shape).astype(int).tolist()), found.voxel_um)
