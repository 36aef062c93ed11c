"""The choices that a comparison offers. This module is light, so that `--help` can import it."""

from dataclasses import dataclass, replace

from plaquemap.core.errors import InputError

ALPHA = 0.05
FEWEST_ANIMALS = 3
MOST_PERMUTATIONS = 1_000_000
SMOOTHINGS = ("adaptive", "gaussian", "voronoi", "binning")
STATISTICS = ("welch", "student")


@dataclass(frozen=True)
class Method:
    correction: str
    smoothing: str = "adaptive"
    statistic: str = "welch"
    """Welch's t is taken on the square root of the burden, Student's on the burden itself."""
    cluster_forming_p: float = 0.005
    step_down: bool = True
    """Whether a cluster's mass is judged without the significant clusters that outweigh it."""
    smooth_variance: bool = True


METHODS = {
    "cluster-mass": Method("cluster-mass"),
    "tfce": Method("tfce"),
    "max-t": Method("max-t"),
    "fdr": Method("fdr"),
    "vandenberghe2018": Method(
        "cluster-mass", "gaussian", "student", 0.05, step_down=False, smooth_variance=False
    ),
}


@dataclass(frozen=True)
class Options:
    """The flags of `plaquemap compare`. Making one checks them."""

    control: str | None = None
    covariates: tuple[str, ...] = ()
    test: str | None = None
    method: str = "cluster-mass"
    smoothing: str | None = None
    statistic: str | None = None
    kernel: float | None = None
    """The Gaussian's standard deviation in µm, instead of the bootstrap's choice."""
    fold_hemispheres: bool = False
    permutations: int = 5000
    seed: int = 0

    def __post_init__(self) -> None:
        _check_choice("--method", self.method, tuple(METHODS))
        _check_choice("--smoothing", self.chosen.smoothing, SMOOTHINGS)
        _check_choice("--statistic", self.chosen.statistic, STATISTICS)
        if not 1 / ALPHA < self.permutations <= MOST_PERMUTATIONS:
            raise InputError(
                f"--permutations is {self.permutations}. Give {1 / ALPHA + 1:.0f} to "
                f"{MOST_PERMUTATIONS:,}: with fewer, p could never fall below {ALPHA}."
            )
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}. Give 0 or more.")
        if self.kernel is not None and not 0 < self.kernel < float("inf"):
            raise InputError(f"--kernel is {self.kernel}. Give a width above 0, in µm.")
        if self.kernel and self.chosen.smoothing in ("voronoi", "binning"):
            raise InputError(f"--smoothing {self.smoothing} has no kernel. Leave out --kernel.")

    @property
    def chosen(self) -> Method:
        """The named method, with the parts that were asked for in place of its own."""
        named = METHODS[self.method]
        return replace(
            named,
            smoothing=self.smoothing or named.smoothing,
            statistic=self.statistic or named.statistic,
        )


def _check_choice(flag: str, given: str, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise InputError(f"There is no {flag} {given!r}. Choose from {', '.join(choices)}.")
