"""ROC and precision-recall curves as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from plaquemap.measurement.curves import Curves


def draw_curves(curves: Curves, path: Path) -> None:
    """In the format that the file's name ends in."""
    figure = Figure((8, 4), dpi=150, layout="constrained")
    roc, precision = figure.subplots(1, 2, subplot_kw={"xlim": (-0.01, 1.01), "ylim": (0, 1.01)})
    roc.plot([*curves.false_positive_rate, 0], [*curves.recall, 0])
    roc.set(xlabel="False positive rate", ylabel="Recall", title=f"ROC AUC {curves.roc_auc:.3f}")
    precision.plot(curves.recall, curves.precision)
    title = f"Average precision {curves.average_precision:.3f}"
    precision.set(xlabel="Recall", ylabel="Precision", title=title)
    least = curves.unbiased_threshold()
    precision.plot(curves.recall[least], curves.precision[least], "o", label="Load unbiased")
    precision.legend(loc="lower left", frameon=False)
    figure.savefig(path)
