"""The steps that place sections by their blockface photographs, and those that compare with PET."""

from pydantic import BaseModel

from plaquemap.core.messages import Cut, SeriesJob
from plaquemap.core.places import places_in
from plaquemap.core.series import Slide
from plaquemap.formats import layout
from plaquemap.formats.blockface import outputs
from plaquemap.runtime.building import StepBuilder
from plaquemap.runtime.steps import Step

# Raise one when a change to that algorithm alters its results, so that old ones are redone.
_VERSIONS = {"block": 1, "mri": 1, "aligned": 1, "pet": 1, "fit": 1, "placing": 1, "compared": 1}
_PHOTOGRAPHS_AT_ONCE = 16


def placing_steps(job: SeriesJob, tissues: dict[str, Step]) -> list[Step]:
    """The last has the placements. The volumes come first, as a mistake there stops the run."""
    settings = job.settings
    needs = {"block": _block(job)}
    if settings.mri:
        needs["mri"] = _mri(job)
    if settings.mri or settings.atlas:
        needs["aligned"] = _aligned(job, dict(needs))
    pet = [_pet(job, needs["mri"])] if settings.pet else []
    needs |= {
        f"fit/{s.name}": _fit(job, s, tissues[s.name], needs["block"]) for s in job.series.slides
    }
    checks = [_checks(job, needs)] if settings.check_masks else []
    pictured = needs | {f"tissue/{name}": step for name, step in tissues.items()}
    first = [step for role, step in needs.items() if "/" not in role]
    fits = [step for role, step in needs.items() if "/" in role]
    return [*first, *pet, *fits, *checks, _placing(job, pictured)]


def pet_step(job: SeriesJob, maps: Step, placing: list[Step]) -> Step:
    assert job.settings.mri
    needs = {s.name: s for s in placing if s.name in ("aligned", "pet", "placing")}
    files = [outputs.PET_CORRELATION, *map(outputs.blurred_key, job.series.markers)]
    files += [outputs.PET_REGIONS] * bool(job.settings.mri.regions)
    step = Step("compared", _VERSIONS["compared"], [*needs.values(), maps], files)
    steps = StepBuilder(job, step, needs)
    return steps.then("Comparing with PET", "stats.blockface.correlate_pet").step


def _given(job: SeriesJob, keys: BaseModel | None) -> list:
    """Some settings, with what their files hold."""
    return [keys, [job.series.fingerprint_of(place) for place in places_in(keys)]]


def _block(job: SeriesJob) -> Step:
    depends_on = [_VERSIONS["block"], _given(job, job.settings.blockface), job.series.orientation]
    step = Step("block", depends_on, [], [outputs.BLOCK, outputs.BLOCK_MASK, outputs.MOVES])
    groups = Cut((len(job.series.photographs), 1, 1), (_PHOTOGRAPHS_AT_ONCE, 1, 1))
    steps = StepBuilder(job, step, {}).then("", "register.photographs.learn_colours")
    steps.then("Reading photographs", "register.photographs.outline_photographs", groups)
    return steps.then("Stacking photographs", "register.photographs.stack_photographs").step


def _mri(job: SeriesJob) -> Step:
    keys = job.settings.mri
    assert keys
    files = [job.series.fingerprint_of(place) for place in (keys.image, keys.mask)]
    step = Step("mri", [_VERSIONS["mri"], files], [], [outputs.MRI, outputs.MRI_MASK])
    steps = StepBuilder(job, step, {})
    return steps.then("Preparing the MRI", "register.photographs.prepare_mri").step


def _aligned(job: SeriesJob, needs: dict[str, Step]) -> Step:
    names = [name for name in layout.REGISTRATION_FILES if not name.endswith(".nii.gz")]
    files = [f"{layout.REGISTRATION}/{name}" for name in names]
    step = Step("aligned", [_VERSIONS["aligned"], job.atlas_fingerprint], [*needs.values()], files)
    steps = StepBuilder(job, step, needs)
    return steps.then("Registering the block", "register.blockface.align_block").step


def _pet(job: SeriesJob, mri: Step) -> Step:
    depends_on = [_VERSIONS["pet"], _given(job, job.settings.pet)]
    step = Step("pet", depends_on, [mri], [outputs.PET, outputs.PET_PICTURE])
    steps = StepBuilder(job, step, {"mri": mri})
    return steps.then("Registering the PET", "register.blockface.align_pet").step


def _fit(job: SeriesJob, slide: Slide, tissue: Step, block: Step) -> Step:
    given = slide.blockface, slide.mirrored, job.series.fingerprint_of(slide.landmarks)
    step = Step(f"fit-{slide.name}", [_VERSIONS["fit"], given], [tissue, block])
    steps = StepBuilder(job.only(slide), step, {"tissue": tissue, "block": block})
    return steps.then("", "register.blockface.align_section").step


def _checks(job: SeriesJob, needs: dict[str, Step]) -> Step:
    masks = {name: _given(job, keys) for name, keys in job.settings.check_masks.items()}
    step = Step("checks", [_VERSIONS["compared"], masks], [*needs.values()], [outputs.CHECKS])
    return StepBuilder(job, step, needs).then("Checking masks", "stats.blockface.check_masks").step


def _placing(job: SeriesJob, needs: dict[str, Step]) -> Step:
    reaches = [slide.reach_um for slide in job.series.slides]
    depends_on = [_VERSIONS["placing"], _given(job, job.settings.mri), reaches]
    step = Step("placing", depends_on, [*needs.values()], [outputs.SECTIONS_PICTURE])
    steps = StepBuilder(job, step, needs)
    return steps.then("Placing sections", "register.blockface.place_sections").step
