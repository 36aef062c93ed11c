"""Checking, before any work, all that a series says about its photographs and scans."""

import numpy as np

from plaquemap.core.blockface import Blockface
from plaquemap.core.errors import InputError
from plaquemap.core.series import Series
from plaquemap.core.settings import Settings
from plaquemap.formats.blockface import photographs
from plaquemap.formats.blockface.check_masks import list_check_masks
from plaquemap.formats.blockface.freesurfer import read_region_names
from plaquemap.formats.blockface.scans import check_scan


def with_photographs(series: Series, settings: Settings) -> Series:
    """The series with its list of photographs, and with each slide's `blockface` filled in."""
    keys = settings.blockface
    if keys is None:
        raise InputError(
            "`mri`, `pet` and `check_masks` go by way of photographs of the block. Give "
            "`blockface`, or leave them out."
        )
    _refuse_conflicts(settings)
    _refuse_unplaceable(series, settings)
    listed = photographs.list_photographs(settings)
    slides = tuple(
        slide.model_copy(update={"blockface": photographs.photograph_of(slide, listed, keys)})
        for slide in series.slides
    )
    series = series.model_copy(update={"slides": slides, "photographs": listed})
    _refuse_wrong_positions(series, keys)
    _check_clicks(keys)
    for slide in slides:
        photographs.read_landmarks(slide, keys)
    for mask in settings.check_masks.values():
        list_check_masks(mask, series, keys)
    scans = [mask.mri for mask in settings.check_masks.values()]
    if mri := settings.mri:
        scans += [mri.image, mri.mask, mri.regions, settings.pet.image if settings.pet else None]
        read_region_names(mri.region_names)
    for scan in filter(None, scans):
        check_scan(scan)
    return series


def _refuse_conflicts(settings: Settings) -> None:
    if settings.anchoring:
        raise InputError("`anchoring` and `blockface` both place the sections. Leave one out.")
    if settings.mri and settings.atlas:
        raise InputError("The maps lie in one space. Leave out `mri` or `atlas`.")
    if not settings.mri and (settings.pet or any(m.mri for m in settings.check_masks.values())):
        raise InputError("A `pet`, or a check mask on the MRI, needs the subject's `mri`. Give it.")


def _refuse_unplaceable(series: Series, settings: Settings) -> None:
    if not series.positions_known:
        raise InputError(
            "Each section stands for an interval of the block. Give the `spacing` of the slides "
            "in µm, or a `position_um` for each."
        )
    if (settings.mri or settings.atlas) and not series.orientation:
        raise InputError(
            "The photographs need an orientation. Give --orientation, such as asr: the sides of "
            "the brain at the first photograph, its top row and its left column."
        )


def _refuse_wrong_positions(series: Series, keys: Blockface) -> None:
    """The intervals come from the slides' positions, so a wrong spacing would spoil coverage."""
    at_um = {photograph.name: photograph.position_um for photograph in series.photographs}
    theirs = np.ptp([at_um[slide.blockface or ""] for slide in series.slides])
    ours = np.ptp([slide.position_um for slide in series.slides])
    if abs(ours - theirs) > 1.02 * keys.spacing + 0.02 * theirs:
        raise InputError(
            f"The slides span {ours:,.0f} µm, but their photographs span {theirs:,.0f} µm. "
            "Check the `spacing` of both."
        )


def _check_clicks(keys: Blockface) -> None:
    if keys.clicked_on:
        if "/" in keys.clicked_on or "\\" in keys.clicked_on:
            raise InputError("`clicked_on` is the name of one photograph. Leave out its folder.")
        shape = photographs.photograph_plane(keys, keys.clicked_on).shape
        points = np.array(keys.tissue_points + keys.background_points)
        photographs.check_within(points, shape, keys.photographs / keys.clicked_on)
