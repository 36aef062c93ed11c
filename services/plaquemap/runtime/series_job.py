"""Settling everything about a series that can be known before any work is done."""

from plaquemap.core.errors import InputError
from plaquemap.core.messages import SeriesJob
from plaquemap.core.series import MarkerModel, Series
from plaquemap.core.settings import Settings
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.runtime.job import checked_atlas
from plaquemap.store.inputs import reach

_FEWEST_TO_FIT = 3


def define_series_job(series: Series, settings: Settings) -> SeriesJob:
    for key in settings.corrections:
        raise InputError(
            f"`{key}` corrects a 3D image. Give a slide its own `landmarks` or `damage` mask."
        )
    models, notes = _choose_models(series, settings)
    _refuse_unplaceable(series, settings)
    atlas_fingerprint = checked_atlas(settings)
    if not settings.blockface:
        _check_own_placing(series, settings, atlas_fingerprint)
    return SeriesJob(
        series=series,
        settings=settings,
        one_slide=len(series.all_slides) == 1,
        models=models,
        atlas_fingerprint=atlas_fingerprint,
        notes=(*series.notes, *notes, *_batch_notes(series, settings)),
    )


def _choose_models(series: Series, settings: Settings) -> tuple[dict[str, MarkerModel], list[str]]:
    for name in sorted(settings.models.keys() - series.markers):
        raise InputError(f"`models` names {name}, but the markers are {', '.join(series.markers)}.")
    models, notes = {}, []
    for marker in dict.fromkeys(slide.marker for slide in series.all_slides):
        source = str(settings.models.get(marker, settings.model))
        model = load_stain_model(source)
        # One size for all its sections, or their loads would not compare.
        sizes = (max(s.grid.voxel_um[1:]) for s in series.all_slides if s.marker == marker)
        pixel_um = model.card.working_pixel_um(max(sizes))
        models[marker] = MarkerModel(
            source=source, sha256=model.sha256, pixel_um=pixel_um, tile_side=model.card.core
        )
        notes += model.card.notes(pixel_um)
    return models, list(dict.fromkeys(notes))


def _refuse_unplaceable(series: Series, settings: Settings) -> None:
    if settings.anchoring and not settings.atlas:
        raise InputError("An anchoring places sections in an atlas. Give that one with --atlas.")
    if not settings.atlas or settings.anchoring:
        return
    if not series.positions_known:
        raise InputError(
            "An atlas needs to know how far apart the sections are. Give --spacing in µm, a "
            "`position_um` for each slide, or an --anchoring."
        )
    if not series.orientation:
        raise InputError(
            "An atlas needs the series' orientation. Give --orientation, such as asr: the sides "
            "of the brain at the first section, the top row and the left column."
        )


def _check_own_placing(series: Series, settings: Settings, atlas_fingerprint: str | None) -> None:
    for slide in (slide for slide in series.slides if slide.landmarks):
        raise InputError(
            f"The `landmarks` of {slide.name} need `blockface` photographs. Without those, place "
            "sections by hand with an --anchoring."
        )
    if settings.atlas and settings.anchoring:
        from plaquemap.formats.anchoring import read_anchors  # Slow to import.
        from plaquemap.formats.atlases import load_atlas

        atlas = load_atlas(settings.atlas, atlas_fingerprint)
        read_anchors(reach(settings.anchoring), series.slides, atlas.grid)
    elif settings.atlas and len({slide.position_um for slide in series.slides}) < _FEWEST_TO_FIT:
        raise InputError(
            f"It takes {_FEWEST_TO_FIT} or more sections to find their place in an atlas. For "
            "fewer, give an --anchoring from QuickNII or DeepSlice."
        )


def _batch_notes(series: Series, settings: Settings) -> list[str]:
    """Refuses a normalisation that could only be done in part."""
    batches = {(slide.marker, slide.batch) for slide in series.slides}
    probed = {(slide.marker, slide.batch) for slide in series.probes}
    if settings.normalise == "none":
        return []
    if not probed:
        if settings.normalise == "additive" or settings.reference_batch:
            raise InputError(
                "Batches are normalised by tissue that should look alike in each. Give every "
                "`batch` a `control` slide or a `normalisation_region`."
            )
        unequal = "The batches are not normalised, as they have no control slides or regions."
        return [unequal] * (len(batches) > len(series.markers))
    if settings.reference_batch:
        batches |= {(marker, settings.reference_batch) for marker in series.markers}
    for marker, batch in sorted(batches - probed):
        raise InputError(
            f"Batch {batch!r} of {marker} has no `control` slide and no `normalisation_region`. "
            "Give it one, or set `normalise: none`."
        )
    return []
