"""The two networks for sections. Both take (n, y, x, 3) RGB, 0 to 255, and give a logit a pixel."""

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F

from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.stain_model import WINDOWS, StainMethod
from plaquemap.training.onnx_graph import to_onnx

_OPPONENTS = [[0.5, 0.5, 0.5], [-3.0, 0.0, 3.0], [-2.0, 4.0, -2.0]]
"""Darkness, yellow against blue, and magenta against green, scaled to vary about equally."""


class SectionNetwork(nn.Module):
    """`decide(features(pixels))`. Grad-CAM looks between the two."""

    method: StainMethod
    margin: int
    """How many pixels at each edge get no logit."""

    def features(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def decide(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> Tensor:
        return self.decide(self.features(pixels))


class StainNet(SectionNetwork):
    """The default. It never works at full resolution: each cell of 2 × 2 gives four logits."""

    method, margin = "default", 0
    opponents: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("opponents", torch.tensor(_OPPONENTS), persistent=False)
        self.stem = nn.Conv2d(3, 16, 4, 2, 1)
        self.down = nn.Conv2d(16, 32, 2, 2)
        self.surroundings = nn.Sequential(
            nn.AvgPool2d(4),
            *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 32, 1)),
            nn.Upsample(scale_factor=4),
        )
        self.shapes = nn.Conv2d(32, 32, 3, padding=1)
        self.up = nn.ConvTranspose2d(32, 16, 2, 2)
        self.edges = nn.Conv2d(16, 16, 3, padding=1)
        self.head = nn.Conv2d(16, 4, 1)

    def features(self, pixels: Tensor) -> Tensor:
        # Near enough to absorbance. A logarithm would take OpenVINO a third of the whole time.
        absorbed = (4 - (pixels + 1).sqrt().sqrt()).permute(0, 3, 1, 2)
        # The kernels are learnt in opponent colours, which speeds training and costs nothing later.
        kernels = (self.stem.weight[:, :, None] * self.opponents[:, :, None, None]).sum(1)
        fine = F.relu(F.conv2d(absorbed, kernels, self.stem.bias, 2, 1))
        coarse = F.relu(self.down(fine))
        coarse = F.relu(self.shapes(coarse + self.surroundings(coarse)))
        return F.relu(self.edges(fine + self.up(coarse)))

    def decide(self, features: Tensor) -> Tensor:
        return F.pixel_shuffle(self.head(features), 2)[:, 0]


class IHCNet(SectionNetwork):
    """Ushizima 2022, with the layers of the authors' `get_slidenet2`: 204 pixels in, 200 out."""

    method, margin = "ihcnet", 2
    means: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(3))
        self.down = nn.ModuleList(_pair(a, b, 3) for a, b in ((3, 32), (32, 64), (64, 128)))
        self.bottom = _pair(128, 256, 1)
        self.up = nn.ModuleList([_pair(256 + 128, 128, 3), _pair(128 + 64, 64, 3)])
        self.joined = nn.Conv2d(64 + 32, 32, 1)
        self.head = nn.Conv2d(32, 2, 1)
        self.drop = nn.Dropout(0.1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)  # Keras's defaults.
                nn.init.zeros_(layer.bias)

    def features(self, pixels: Tensor) -> Tensor:
        maps, skips = ((pixels - self.means) / 255).permute(0, 3, 1, 2), []
        for block in self.down:
            skips.append(block(maps))
            maps = self.drop(F.max_pool2d(skips[-1], 2))
        maps = self.up[0](self._join(_enlarge(self.bottom(maps), 2), skips[2]))
        maps = self.up[1](self._join(_enlarge(maps, 2), _crop(skips[1], 8)))
        return F.relu(self.joined(self._join(_crop(_enlarge(maps, 3), 14), skips[0])))

    def decide(self, features: Tensor) -> Tensor:
        """The logit of a softmax over two classes is the difference between them."""
        classes = self.drop(self.head(features))
        return classes[:, 1] - classes[:, 0]

    def _join(self, *maps: Tensor) -> Tensor:
        return self.drop(torch.cat(maps, 1))


NETWORKS: dict[str, type[SectionNetwork]] = {"default": StainNet, "ihcnet": IHCNet}


def _pair(before: int, width: int, side: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, width, side), nn.ReLU(), nn.Conv2d(width, width, side), nn.ReLU()
    )


def _enlarge(maps: Tensor, factor: int) -> Tensor:
    return F.interpolate(maps, scale_factor=factor)


def _crop(maps: Tensor, border: int) -> Tensor:
    return maps[..., border:-border, border:-border] if border else maps


class _Served(nn.Module):
    """Bytes in and bytes out, as `core.stain_model.StainModel.network` says."""

    def __init__(self, network: SectionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.network(pixels.float())
        logits = _crop(logits, WINDOWS[self.network.method][1] - self.network.margin)
        return (logits.sigmoid() * SCORE_STEPS + 0.5).clamp(max=SCORE_STEPS).to(torch.uint8)


def export(network: SectionNetwork) -> tuple[bytes, bytes]:
    """As ONNX and as safetensors."""
    core, halo = WINDOWS[network.method]
    pixels = torch.zeros(1, core + 2 * halo, core + 2 * halo, 3, dtype=torch.uint8)
    free = {"pixels": {0: "tiles"}, "scores": {0: "tiles"}}
    graph = to_onnx(_Served(network.cpu()).eval(), (pixels,), ["pixels"], ["scores"], free)
    return graph, save(network.state_dict())
