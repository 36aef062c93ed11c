"""From the rows of a study file to the animals and the contrasts between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.statistics.cohort import Row
from plaquemap.statistics.methods import FEWEST_ANIMALS, Options

FEWEST_DEGREES = 2
"""Of freedom, left to estimate the variance from."""


@dataclass(frozen=True)
class Unit:
    """One animal in one group: what is counted as an observation."""

    animal: str
    group: str
    rows: list[int]
    predictor: float = np.nan


@dataclass(frozen=True)
class Contrast:
    """One coefficient to test. The arrays have an entry for each observation."""

    name: str
    members: np.ndarray
    """Indices of units."""
    matrix: np.ndarray
    """The nuisance columns, then the tested one."""
    arms: np.ndarray | None = None
    """For two independent groups: whether the animal is not a control."""
    baselines: np.ndarray | None = None
    """For pairs: the control unit, which is subtracted from the member."""
    blocks: np.ndarray | None = None
    """For a slope: animals are exchanged only within these."""

    def observe(self, values: np.ndarray) -> np.ndarray:
        """The observations, from values that have the units on their last axis."""
        chosen = values.take(self.members, axis=-1)
        return chosen if self.baselines is None else chosen - values.take(self.baselines, axis=-1)

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The control units and the others. A slope has no controls."""
        if self.arms is not None:
            return self.members[~self.arms], self.members[self.arms]
        return self.members[:0] if self.baselines is None else self.baselines, self.members


@dataclass(frozen=True)
class Design:
    units: list[Unit]
    contrasts: list[Contrast]
    covariates: list[str]
    """As the study file spells them, with `group` if another column is tested."""


def make_design(rows: Sequence[Row], options: Options) -> Design:
    """Raises InputError if the study cannot answer the question that `options` puts."""
    table = pd.DataFrame([{**row.values, "group": row.group} for row in rows])
    table.index = pd.Index([row.sample for row in rows])
    tested = _column(table, options.test or "group", "--test")
    names = list(dict.fromkeys(_column(table, name, "--covariates") for name in options.covariates))
    if tested in names:
        raise InputError(f"{tested!r} is what is tested. Leave it out of --covariates.")
    if "group" not in (tested, *names) and table["group"].nunique() > 1:
        names.append("group")
    continuous = pd.api.types.is_numeric_dtype(table[tested])
    units = _units(rows, table[tested], continuous)
    covariates = {name: _encode(table[name], units) for name in names}
    if not continuous:
        contrasts = _group_contrasts(units, covariates, options.control)
    elif options.control is None:
        contrasts = [_slope(tested, units, covariates)]
    else:
        raise InputError(f"{tested!r} holds numbers, so it has no control. Leave out --control.")
    return Design(units, contrasts, names)


def _find(wanted: str, names: Sequence[str]) -> str | None:
    folded = [name for name in names if name.casefold() == wanted.strip().casefold()]
    return wanted if wanted in names else folded[0] if len(folded) == 1 else None


def _column(table: pd.DataFrame, wanted: str, flag: str) -> str:
    if (name := _find(wanted, list(table.columns))) is None:
        raise InputError(
            f"{flag} names {wanted!r}, but the study has no such column. "
            f"Choose from {', '.join(table.columns)}."
        )
    column = table[name]
    if len(empty := column.index[column.isna() | column.isin([np.inf, -np.inf])]):
        raise InputError(
            f"{name!r} has no value for {', '.join(empty[:8])}. Fill it in, or remove those rows."
        )
    if column.dtype == object:
        table[name] = column.astype(str)
    return name


def _units(rows: Sequence[Row], tested: pd.Series, continuous: bool) -> list[Unit]:
    gathered = defaultdict(list)
    for index, (row, level) in enumerate(zip(rows, tested, strict=True)):
        gathered[row.animal or row.sample, level].append(index)
    if not continuous:
        return [Unit(animal, level, indices) for (animal, level), indices in gathered.items()]
    animal, values = Counter(animal for animal, _ in gathered).most_common(1)[0]
    if values > 1:
        raise InputError(
            f"The animal {animal!r} has {values} values of {tested.name!r}, and a slope takes one "
            "for each animal. Keep one of them, or make the values groups, which are then paired."
        )
    return [
        Unit(animal, " + ".join(sorted({rows[i].group for i in indices})), indices, level)
        for (animal, level), indices in gathered.items()
    ]


def _encode(column: pd.Series, units: list[Unit]) -> np.ndarray:
    numeric = pd.api.types.is_numeric_dtype(column)
    coded = (column.to_frame() if numeric else pd.get_dummies(column)).to_numpy(float)
    return np.array([coded[unit.rows].mean(axis=0) for unit in units])


def _slope(name: str, units: list[Unit], covariates: dict[str, np.ndarray]) -> Contrast:
    predictor = np.array([unit.predictor for unit in units], float)
    if np.ptp(predictor) == 0:
        raise InputError(f"{name!r} is the same for every animal. Test another column.")
    matrix = _matrix(name, np.ones((len(units), 1)), covariates, predictor - predictor.mean())
    # Groups may differ in variance, so an animal takes only the place of one of its own group.
    blocks = np.unique([unit.group for unit in units], return_inverse=True)[1]
    return Contrast(name, np.arange(len(units)), matrix, blocks=blocks)


def _group_contrasts(
    units: list[Unit], covariates: dict[str, np.ndarray], wanted: str | None
) -> list[Contrast]:
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for index, unit in enumerate(units):
        groups[unit.group][unit.animal] = index
    if len(groups) < 2:
        raise InputError(
            f"Every sample is in the group {units[0].group!r}. Add another group, or name a "
            "column that differs between the animals with --test."
        )
    for group, animals in groups.items():
        if len(animals) < FEWEST_ANIMALS:
            raise InputError(
                f"The group {group!r} has {len(animals)} animal(s), too few ever to reach "
                f"significance: a test needs {FEWEST_ANIMALS} in each group. Add animals, remove "
                "the group, or see whether its name is misspelt."
            )
    control = _find(wanted or "control", list(groups))
    if control is None and wanted:
        raise InputError(
            f"--control names {wanted!r}, but there is no such group. "
            f"Choose from {', '.join(groups)}."
        )
    control = control or units[0].group
    return [
        _two_groups(f"{group} vs {control}", groups[control], animals, covariates)
        for group, animals in groups.items()
        if group != control
    ]


def _two_groups(
    name: str, controls: dict[str, int], others: dict[str, int], covariates: dict[str, np.ndarray]
) -> Contrast:
    if controls.keys().isdisjoint(others):
        members = np.array([*controls.values(), *others.values()])
        arms = np.arange(len(members)) >= len(controls)
        chosen = {column: coded[members] for column, coded in covariates.items()}
        return Contrast(name, members, _matrix(name, np.ones((len(arms), 1)), chosen, arms), arms)
    if single := sorted(controls.keys() ^ others.keys()):
        raise InputError(
            f"In {name}, some animals are in both groups, but {', '.join(single[:8])} in only one. "
            "For a paired test, remove those. If the groups hold different animals, give each "
            "animal a name of its own."
        )
    members, baselines = np.array([(others[animal], controls[animal]) for animal in others]).T
    changes = {column: coded[members] - coded[baselines] for column, coded in covariates.items()}
    matrix = _matrix(name, np.empty((len(members), 0)), changes, np.ones(len(members)))
    return Contrast(name, members, matrix, baselines=baselines)


def _matrix(
    name: str, nuisance: np.ndarray, covariates: dict[str, np.ndarray], tested: np.ndarray
) -> np.ndarray:
    """Columns that add nothing are dropped, and the rest scaled so that float32 can hold them."""
    intercept = nuisance
    for count, (covariate, coded) in enumerate(covariates.items(), 1):
        for column in (coded - coded[0] if intercept.size else coded).T:
            if not _explains(nuisance, column):
                nuisance = np.column_stack([nuisance, column / np.abs(column).max()])
        if _explains(nuisance, tested):
            alone = _explains(np.column_stack([intercept, coded]), tested)
            others = "" if alone else f", with {', '.join(list(covariates)[: count - 1])},"
            raise InputError(
                f"The covariate {covariate!r}{others} equals what is tested ({name}): no test can "
                "tell their effects apart. Leave it out of --covariates, or add animals in which "
                "the two differ."
            )
    if len(tested) - nuisance.shape[1] - 1 < FEWEST_DEGREES:
        raise InputError(
            f"{len(tested)} animals are too few to fit {nuisance.shape[1] + 1} terms in {name}. "
            "Give fewer --covariates, or add animals."
        )
    return np.column_stack([nuisance, tested])


def _explains(columns: np.ndarray, target: np.ndarray) -> bool:
    rest = target - columns @ (np.linalg.pinv(columns) @ target)
    return bool(np.linalg.norm(rest) <= 1e-6 * np.linalg.norm(target))
