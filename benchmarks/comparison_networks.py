"""The baselines that classify each voxel with a network, and the masks that boxes give them."""

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, max_pool3d

from plaquemap.training.chen2023.hrnet import HRNet
from plaquemap.training.fit import may_halve

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_GRABCUT_SIDE = 32
"""Smaller boxes are enlarged to this, or GrabCut's price for an edge would erase them."""


class UNet(nn.Module):
    crop, crops = np.array([16, 24, 24]), 4

    def __init__(self, widths=(8, 16, 32)):
        super().__init__()
        self.down = nn.ModuleList(map(_twice, (1, *widths[:-1]), widths, strict=True))
        self.narrow = nn.ModuleList(nn.Conv3d(2 * n, n, 1) for n in widths[:-1])
        self.up = nn.ModuleList(_twice(2 * n, n) for n in widths[:-1])
        self.head = nn.Conv3d(widths[0], 1, 1)

    def forward(self, image):
        skips = [self.down[0](image)]
        for layer in self.down[1:]:
            skips.append(layer(max_pool3d(skips[-1], 2)))
        features = skips.pop()
        for narrow, layer in zip(self.narrow[::-1], self.up[::-1], strict=True):
            larger = interpolate(narrow(features), scale_factor=2.0)
            features = layer(torch.cat([skips.pop(), larger], 1))
        return self.head(features)


class SegmentingHRNet(nn.Module):
    """The detector's backbone in fuse mode, with a logit for each voxel of a cell."""

    crop, crops = np.array([48, 48, 48]), 2

    def __init__(self):
        super().__init__()
        self.body = HRNet("fuse")
        self.head = nn.ConvTranspose3d(self.body.widths[-1], 1, 4, 4)

    def forward(self, image):
        return self.head(self.body(image)[-1])


def fit_network(kind, images, masks, steps, seed):
    """Returns a function from a normalised image to its mask. Adam gets further in few steps."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = kind().to(_DEVICE, memory_format=torch.channels_last_3d)
    nn.init.constant_(network.head.bias, -3)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, steps, pct_start=0.1)
    examples = [(i, m, np.argwhere(m)) for i, m in zip(images, masks, strict=True)]
    for step in range(steps):
        network.train(step < 0.6 * steps)
        crops = [_crop(rng, examples, kind.crop) for _ in range(kind.crops)]
        batch, wanted = torch.from_numpy(np.stack(crops, axis=1))[:, :, None].to(_DEVICE)
        with torch.autocast(_DEVICE, torch.bfloat16, enabled=may_halve(batch[:, 0])):
            logits = network(batch).float()
        odds = logits.sigmoid()
        dice = 2 * (odds * wanted).sum() / (odds.sum() + wanted.sum() + 1)
        optimiser.zero_grad()
        (binary_cross_entropy_with_logits(logits, wanted) - dice).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return lambda image: _segment(network, image)


def filled_boxes(image, boxes):
    mask = np.zeros(image.shape, bool)
    for box in boxes:
        mask[tuple(map(slice, box[:3], box[3:], strict=True))] = True
    return mask


def grabcut_boxes(image, boxes):
    """On linear intensity, where it does far better. A box that it leaves empty is filled."""
    cv2.setRNGSeed(0)
    mask = np.zeros(image.shape, bool)
    for start, stop in boxes.reshape(-1, 2, 3):
        margin = (stop - start + 2) // 3 * [0, 1, 1]
        corner = np.maximum(start - margin, 0)
        around = tuple(map(slice, corner, stop + margin, strict=True))
        inside = filled_boxes(image[around], [np.r_[start - corner, stop - corner]])
        cut = _grabcut(np.sinh(image[around]), inside, -(-_GRABCUT_SIDE // max((stop - start)[1:])))
        mask[around] |= cut if cut.any() else inside
    return mask


def _grabcut(crop, inside, factor):
    """OpenCV's is 2D. With the planes laid end to end, they share one model of brightness."""
    grey = (crop - crop.min()) / np.ptp(crop) * 255
    grey, classes = (
        planes.reshape(-1, crop.shape[2]).astype(np.uint8).repeat(factor, 0).repeat(factor, 1)
        for planes in (grey, np.where(inside, cv2.GC_PR_FGD, cv2.GC_BGD))
    )
    cv2.grabCut(np.dstack([grey] * 3), classes, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    middles = classes[factor // 2 :: factor, factor // 2 :: factor]
    return middles.reshape(crop.shape) == cv2.GC_PR_FGD


def _twice(before, width):
    return nn.Sequential(
        *(
            layer
            for source in (before, width)
            for layer in (nn.Conv3d(source, width, 3, padding=1), nn.BatchNorm3d(width), nn.ReLU())
        )
    )


def _crop(rng, examples, shape):
    """An image and its mask, stacked. Two in three are near an object."""
    image, mask, marked = examples[rng.integers(len(examples))]
    centre = rng.uniform(0, image.shape)
    if len(marked) and rng.random() < 2 / 3:
        centre = rng.choice(marked) + rng.uniform(-0.4, 0.4, 3) * shape
    corner = (centre - shape / 2).clip(0, image.shape - shape).astype(int)
    within = tuple(map(slice, corner, corner + shape, strict=True))
    pair = np.flip(np.stack([image[within], mask[within]]), 1 + np.flatnonzero(rng.random(3) < 0.5))
    return pair.swapaxes(2, 3) if rng.integers(2) else pair


@torch.no_grad()
def _segment(network, image):
    padded = torch.from_numpy(np.pad(image, [(0, -n % 16) for n in image.shape], "reflect"))
    padded = padded.to(_DEVICE)
    with torch.autocast(_DEVICE, torch.bfloat16, enabled=may_halve(padded[None])):
        logits = network.eval()(padded[None, None])[0, 0]
    return (logits > 0).cpu().numpy()[tuple(map(slice, image.shape))]
