"""Why a network marks some pixels: Grad-CAM and the occlusion test of Ushizima 2022, 3.4."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from plaquemap.training.stains.networks import SectionNetwork

_MOST_PIXELS = 48


def probabilities(network: SectionNetwork, window: np.ndarray) -> np.ndarray:
    """For each pixel of the window. The margin repeats its neighbours."""
    with torch.no_grad():
        logits = network.eval()(torch.tensor(window[None]).float())[0]
    return np.pad(logits.sigmoid().numpy(), network.margin, "edge")


def grad_cam(
    network: SectionNetwork, window: np.ndarray, chosen: np.ndarray, deposit: bool
) -> np.ndarray:
    """The mean of the maps of some `chosen` pixels, for deposit or for background, from 0 to 1.

    Each map weighs the last hidden layer's channels by the mean gradient of that pixel's logit.
    """
    with torch.no_grad():
        features = network.eval().features(torch.tensor(window[None]).float())
    logits = network.decide(features.requires_grad_())[0] * (1 if deposit else -1)
    places = (np.argwhere(chosen) - network.margin).clip(0, len(logits) - 1)
    total = torch.zeros(features.shape[2:])
    for y, x in places[:: len(places) // _MOST_PIXELS + 1]:
        (gradient,) = torch.autograd.grad(logits[y, x], features, retain_graph=True)
        total += F.relu((gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1))[0]
    heat = F.interpolate(total[None, None], logits.shape, mode="bilinear")[0, 0].numpy()
    return np.pad(heat / (heat.max() or 1), network.margin, "edge")


def cover_half(
    window: np.ndarray, chosen: np.ndarray, marked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The window with half of the chosen pixels under a patch of its own background, and where."""
    places = np.argwhere(chosen)
    axis = np.argmax(np.ptp(places, axis=0))
    half = places[places[:, axis] <= np.median(places[:, axis])]
    start, stop = np.maximum(half.min(axis=0) - 2, 0), half.max(axis=0) + 3
    stop[axis] -= 2
    covered = np.zeros(chosen.shape, bool)
    covered[start[0] : stop[0], start[1] : stop[1]] = True
    height, width = np.minimum(stop, chosen.shape) - start
    y, x = _plainest(window, marked, height, width)
    occluded = window.copy()
    occluded[covered] = window[y : y + height, x : x + width].reshape(-1, 3)
    return occluded, covered


def _plainest(window: np.ndarray, marked: np.ndarray, height: int, width: int) -> tuple[int, int]:
    """The corner of a patch without deposit that is as bright as the rest, so not bare glass."""
    grey = window.mean(axis=2)
    cost = marked + abs(grey - np.median(grey)) / 2550
    mean = ndimage.uniform_filter(cost, (height, width), origin=(-(height // 2), -(width // 2)))
    fitting = mean[: len(grey) - height + 1, : grey.shape[1] - width + 1]
    y, x = np.unravel_index(fitting.argmin(), fitting.shape)
    return int(y), int(x)
