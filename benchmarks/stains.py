"""The segmenters of sections on unseen slides: real amyloid, simulated tau, and speed."""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from skimage.color import rgb2hed

from benchmarks.figures import at_least, at_most, record, state
from benchmarks.stains_data import PIXEL_UM, Tile, plaque_free_mosaics, split_tiles
from plaquemap.api.train_sections import train_on_sections
from plaquemap.core.labelled_section import LabelledSection, inside_boxes, rescale_colours
from plaquemap.core.stain_model import StainModel
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.measurement.curves import Curves
from plaquemap.segmentation.stains.segmenter import score_image, start_segmenter
from plaquemap.simulate.tau import stain
from plaquemap.training.stains.networks import IHCNet

TAU_PIXEL_UM, TARGET_SIZES_UM, COARSE_SIZES_UM = 1.22, (0.5, 1.22, 5.0), (13.0, 26.0)
LEAST_HIT, MOST_MARKED = 0.95, 0.001
LEAST_AUC, LEAST_RECALL, LEAST_SPEEDUP = 0.97, 0.8, 10
_SCENES_A_SLIDE = 8
_STEPS = {} if torch.cuda.is_available() else {"ihcnet": 400}
"""On a processor, half of what `train` takes, to keep it to five minutes."""

Scorer = Callable[[np.ndarray], np.ndarray]


def real_amyloid(model: StainModel, tiles: list[Tile], sizes_um: tuple[float, ...]) -> pd.DataFrame:
    """A pixel lies in a box or a square if its centre does."""
    score, rows = scorer(model), []
    for size, tile in itertools.product(sizes_um, tiles):
        working = model.card.working_pixel_um(size)
        scanned = rescale_colours(tile.image, (PIXEL_UM, PIXEL_UM), size)
        marked = score(rescale_colours(scanned, (size, size), working))
        marked = marked >= model.card.threshold_at(working)
        boxes, free = (
            [marked[y0:y1, x0:x1] for y0, x0, y1, x1 in np.rint(c * PIXEL_UM / working).astype(int)]
            for c in (tile.boxes, tile.plaque_free)
        )
        counts = {
            "boxes": len(boxes),
            "hit": sum(box.any() for box in boxes),
            "hit_a_tenth": sum(box.sum() > 0.1 * box.size for box in boxes),
            "free": sum(square.size for square in free),
            "false": sum(square.sum() for square in free),
            "pixels": marked.size,
            "marked": marked.sum(),
        }
        rows += [{"pixel_um": size, "stain": stain, **counts} for stain in (tile.stain, "all")]
    table = pd.DataFrame(rows).groupby(["pixel_um", "stain"]).sum()
    table["free_marked_percent"] = 100 * table.pop("false") / table.pop("free")
    table["load_percent"] = 100 * table.pop("marked") / table.pop("pixels")
    return table


def tau_scenes(tiles: list[Tile], seed: int) -> list[LabelledSection]:
    """Threads and tangles over mosaics of each slide's plaque-free squares."""
    rng, scenes = np.random.default_rng(seed), []
    for number, (slide, mosaic) in enumerate(plaque_free_mosaics(tiles, _SCENES_A_SLIDE, rng)):
        tissue = rescale_colours(mosaic, (PIXEL_UM, PIXEL_UM), TAU_PIXEL_UM)
        image, share = stain(tissue, TAU_PIXEL_UM, rng)
        labels = share >= 0.5, np.ones(share.shape, bool)
        scenes.append(LabelledSection(str(number), slide, image, TAU_PIXEL_UM, *labels))
    return scenes


def deconvolved(image: np.ndarray) -> np.ndarray:
    """Ruifrok and Johnston's unmixing: all that is not haematoxylin, so red counts as well."""
    amounts = rgb2hed(image)
    return (np.sqrt(amounts[..., 1:].sum(axis=2).clip(0, 0.5) / 0.5) * 255).astype(np.uint8)


def scorer(model: StainModel) -> Scorer:
    segmenter = start_segmenter(model)
    return lambda image: score_image(image, model.card, segmenter)


def curves(score: Scorer, scenes: list[LabelledSection]) -> Curves:
    return Curves.pooled([Curves.of(score(scene.image), scene.share) for scene in scenes])


def tau_row(score: Scorer, least: int, scenes: list[LabelledSection]) -> dict[str, float]:
    found, large = curves(score, scenes), np.tile(scenes[0].image, (5, 5, 1))[:1792, :1792]
    return {
        "roc_auc": found.roc_auc,
        "recall_at_0.9": found.recall_at(0.9),
        "dice": found.dice[least],
        "load_bias": found.load_bias[least],
        "mpixel_per_cpu_s": large.size / 3e6 / cpu_seconds(lambda: score(large)),
    }


def simulated_tau(
    training: list[Tile], held_out: list[Tile], work: Path, methods: list[str], seed: int
) -> pd.DataFrame:
    lessons, scenes = tau_scenes(training, 0), tau_scenes(held_out, seed)
    models = {"shipped": load_stain_model("default")}
    for method in methods:
        out = work / f"tau-{method}"
        train_on_sections("masks", lessons, out, method=method, steps=_STEPS.get(method))
        models[method] = load_stain_model(out)
    rows = {
        name: tau_row(scorer(model), model.card.threshold_at(TAU_PIXEL_UM), scenes)
        for name, model in models.items()
    }
    least = curves(deconvolved, lessons).unbiased_threshold()
    return pd.DataFrame(rows | {"deconvolution": tau_row(deconvolved, least, scenes)}).T


def from_boxes(training: list[Tile], work: Path) -> StainModel:
    sections = []
    for tile in training:
        known = np.ones(tile.image.shape[:2], bool)
        labels = inside_boxes(tile.boxes, known.shape), known
        sections.append(LabelledSection(tile.path.name, tile.slide, tile.image, PIXEL_UM, *labels))
    return load_stain_model(train_on_sections("boxes", sections, work / "boxes").out)


def speedup(image: np.ndarray) -> float:
    """Of the shipped model over IHCNet in eager fp32 torch, whose weights do not affect speed."""
    score, network = scorer(load_stain_model("default")), IHCNet().eval()
    large, batch = np.tile(image, (7, 7, 1))[:2688, :2688], torch.rand(8, 204, 204, 3) * 255
    with torch.inference_mode():
        ours, theirs = (
            pixels / min(cpu_seconds(work) for _ in range(3))
            for pixels, work in [
                (2688**2, lambda: score(large)),
                (8 * 200**2, lambda: network(batch)),
            ]
        )
    print(f"Mpixel per CPU-s: shipped {ours / 1e6:.1f}, IHCNet in eager torch {theirs / 1e6:.2f}")
    return ours / theirs


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default="stains-out", help="keeps what is trained")
    parser.add_argument("--methods", nargs="*", default=["default", "ihcnet", "forest"])
    parser.add_argument("--seed", type=int, default=7, help="of the simulated scenes that count")
    arguments = parser.parse_args()
    training, held_out = split_tiles(arguments.data)
    real = real_amyloid(load_stain_model("default"), held_out, TARGET_SIZES_UM + COARSE_SIZES_UM)
    print(real.round(3).to_string())
    table = real_amyloid(from_boxes(training, arguments.work), held_out, (PIXEL_UM,))
    print(f"Fine-tuned from the boxes:\n{table.round(3).to_string()}")
    tau = simulated_tau(training, held_out, arguments.work, arguments.methods, arguments.seed)
    print(tau.round(3).to_string())
    for (size, stained), row in real.loc[list(TARGET_SIZES_UM)].iterrows():
        title, marked = f"Real amyloid at {size:g} µm, {stained}", row.free_marked_percent / 100
        state(f"{title}, boxes hit", row.hit / row.boxes, "%", at_least(LEAST_HIT))
        state(f"{title}, plaque-free area marked", marked, "%", at_most(MOST_MARKED))
    for name, row in tau.iterrows():
        for figure, key, least in (
            ("ROC AUC", "roc_auc", LEAST_AUC),
            ("recall at precision 0.9", "recall_at_0.9", LEAST_RECALL),
        ):
            target = at_least(least) if name == "shipped" else None
            state(f"Simulated tau, {name}, {figure}", row[key], "", target)
    ratio = speedup(held_out[0].image)
    state("Speed over IHCNet in eager torch", ratio, "×", at_least(LEAST_SPEEDUP))


if __name__ == "__main__":
    record(main)
