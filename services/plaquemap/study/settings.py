"""The flags of `plaquemap compare`, which are also the keys of a study's YAML file in a bucket."""

import difflib
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.orientation import parse_orientation
from plaquemap.core.setting_types import MAX_VOXEL_UM, MIN_VOXEL_UM, lower
from plaquemap.formats.delimited import column_name
from plaquemap.statistics.cohort import BIN_UM
from plaquemap.statistics.methods import Options

_CHOICES = ("method", "smoothing", "statistic", "template")
_Length = Annotated[float, Field(ge=MIN_VOXEL_UM, le=MAX_VOXEL_UM)]


class StudySettings(BaseModel):
    """How the samples come onto one grid, and in `options` how they are then tested."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    options: Options = Options()
    atlas: Annotated[str | None, BeforeValidator(lambda given: given and str(given))] = None
    template: Literal["unbiased", "vandenberghe2018", "atlas", "none"] | None = None
    marker: str | None = None
    voxel_size: Annotated[tuple[_Length, ...], Field(min_length=2, max_length=3)] | None = None
    orientation: Annotated[str, AfterValidator(parse_orientation)] | None = None
    bin_size: _Length = BIN_UM

    @property
    def columns(self) -> list[str]:
        """Those of the study file that the test uses."""
        return [*self.options.covariates, *filter(None, [self.options.test])]


def parse_study_settings(values: Mapping[str, Any]) -> StudySettings:
    """From the fields of both `StudySettings` and `Options`, side by side."""
    given = {key: value for key, value in values.items() if value is not None}
    tests = [field.name for field in fields(Options)]
    known = [*tests, *(name for name in StudySettings.model_fields if name != "options")]
    for key in given.keys() - known:
        choices = ", ".join(difflib.get_close_matches(key[:80], known, n=1) or known)
        raise InputError(f"There is no setting `{key:.80}`. Did you mean {choices}?")
    if isinstance(given.get("covariates"), str):
        given["covariates"] = [given["covariates"]]
    given |= {key: lower(given[key]) for key in _CHOICES if key in given}
    options = {key: given.pop(key) for key in tests if key in given}
    try:
        settings = StudySettings.model_validate({**given, "options": options})
    except ValidationError as error:
        problem = error.errors()[0]
        key = [part for part in problem["loc"] if isinstance(part, str)][-1]
        raise InputError(f"`{key}` cannot be {problem['input']!r:.80}. {problem['msg']}.") from None
    names = (name for listed in settings.options.covariates for name in listed.split(","))
    test = settings.options.test and column_name(settings.options.test)
    named = replace(settings.options, covariates=tuple(map(column_name, names)), test=test)
    return settings.model_copy(update={"options": named})
