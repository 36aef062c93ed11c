import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import ndimage

from plaquemap.formats.model_folder import DEFAULT_MODEL
from plaquemap.segmentation.normalisation import encode, fold
from plaquemap.segmentation.runtimes import start_onnxruntime, start_openvino
from plaquemap.store.folder import FolderStore
from plaquemap.training.checkpoints import Checkpoints
from plaquemap.training.classifiers import UNKNOWN, Classifiers, Table
from plaquemap.training.contrasts import CELL_CONTRASTS, survey
from plaquemap.training.filters import FILTERS, Filters
from plaquemap.training.lesson import Lesson
from plaquemap.training.levels import pick_levels
from plaquemap.training.marker_network import ALL, LENSES, Levels, MarkerNet, Measures, compressed
from plaquemap.training.network import PlaqueNet, export


def cells_of(deviations):
    return torch.from_numpy(fold(encode(deviations)))[None]


def filtered(cube, names=FILTERS, background=0.0, floor=0.0):
    voxels = torch.from_numpy(fold(cube).astype(np.float32)).flatten(0, 2)
    levels = torch.full((1, 1), background), torch.full((1, 64), floor)
    (columns,) = Filters(names)(voxels, torch.arange(27)[None], *levels)
    return columns.T.reshape(4, 4, 4, -1)


@pytest.fixture(scope="module")
def shipped():
    network = PlaqueNet()
    network.load_state_dict(load_file(DEFAULT_MODEL / "weights.safetensors"))
    return network


def test_the_filters_are_gaussians_about_each_voxel_of_the_middle_cell():
    cube = np.random.default_rng(0).normal(5, size=(12, 12, 12))
    fine, coarse = (ndimage.gaussian_filter(cube, s, truncate=2)[4:8, 4:8, 4:8] for s in (0.7, 1.2))
    band = filtered(cube, background=5.0)[..., FILTERS.index("middle band")].numpy()
    assert band == pytest.approx(fine - coarse, abs=1e-4)
    assert filtered(cube, ["smoothed"], 5.0)[..., 0].numpy() == pytest.approx(fine - 5, abs=1e-4)
    hat = filtered(cube, background=5.0, floor=2.0)[..., FILTERS.index("top hat")].numpy()
    assert hat == pytest.approx(fine - 2, abs=1e-4)


@pytest.mark.parametrize(
    "move", [lambda v: v[::-1], lambda v: v[:, ::-1], lambda v: v.swapaxes(1, 2)]
)
def test_flips_and_turns_do_not_change_what_the_filters_say(move):
    cube = np.random.default_rng(0).normal(0, 5, (12, 12, 12))
    assert filtered(move(cube)).numpy() == pytest.approx(move(filtered(cube).numpy()), abs=1e-4)


def test_background_and_grain_follow_the_tissue_past_its_surface_and_objects():
    image = np.random.default_rng(0).normal(size=(48, 48, 48))
    image[16:] = 20 + 3 * image[16:]
    image[30:36, 20:30, 20:30] += 200
    around = survey(cells_of(image))
    background, grain = (part.reshape(12, 12, 12).numpy() for part in around[1:3])
    assert background[:4] == pytest.approx(0, abs=1)
    assert background[4:] == pytest.approx(20, abs=1.5)
    assert grain[0] == pytest.approx(1, rel=0.15)
    assert grain[7:] == pytest.approx(3, rel=0.15)


def test_the_floor_follows_a_bright_plane_and_a_step_but_not_a_spot():
    tissue = np.zeros((16, 32, 48))
    tissue[6] += 8
    tissue[:, :, 22:] += 4
    image = tissue.copy()
    image[5:9, 10:16, 30:36] += 50
    floor = survey(cells_of(image)).floor_of(torch.arange(4 * 8 * 12)).numpy()
    expected = fold(ndimage.gaussian_filter1d(tissue, 0.7, 0, truncate=2)).reshape(-1, 64)
    assert floor == pytest.approx(expected, abs=0.3)


def test_a_member_learns_nothing_from_its_own_fold(tmp_path):
    values, folds = torch.linspace(-3, 3, 600)[:, None], torch.arange(600) % 2
    # The two folds teach opposite rules.
    table = Table(values, (values > 0) ^ (folds > 0)[:, None], torch.ones(600), folds)
    torch.manual_seed(0)
    classifiers = Classifiers(table, compressed, 2)
    classifiers.fit(
        table, Lesson([], None, "cpu", Checkpoints(FolderStore(tmp_path), 0), None), "x", 30
    )
    assert ((classifiers.held_out(table) > 0) == table.targets).float().mean() < 0.05


def test_an_unknown_target_teaches_nothing(tmp_path):
    targets = torch.tensor([1, UNKNOWN, UNKNOWN, UNKNOWN]).repeat(50)[:, None]
    table = Table(torch.zeros(200, 1), targets, torch.ones(200), torch.arange(200) // 100)
    classifiers = Classifiers(table, compressed, 2)
    classifiers.fit(
        table, Lesson([], None, "cpu", Checkpoints(FolderStore(tmp_path), 0), None), "x", 30
    )
    assert (classifiers.held_out(table) > 0.5).all()


def test_the_levels_keep_a_doubtful_object_whole_without_the_halo_of_a_sure_one():
    sure, halo, doubtful, background = [3, 0, 2], [-0.5, 0, -0.55], [-1.2, 0, 2], [-1.7, 0, 2]
    logits, targets = torch.tensor([sure, halo, doubtful, background]), torch.tensor([1, 0, 1, 0])
    error, levels = pick_levels(logits, Table(None, targets[:, None], torch.ones(4), None))
    assert error == 0
    assert -1.71 < levels.mask < -1.2
    assert levels.outline > -0.55


def test_a_voxel_is_marked_only_if_it_passes_both_levels(shipped):
    cells = cells_of(np.zeros((8, 8, 8)))
    gate, voxels = torch.nn.Linear(CELL_CONTRASTS, 1), torch.nn.Linear(3, 3)
    with torch.no_grad():
        gate.bias.fill_(100), voxels.weight.zero_(), voxels.bias.zero_()
        for levels, marked in ((-1, -1), True), ((1, -1), False), ((-1, 1), False), ((1, 1), False):
            network = MarkerNet(gate, Measures(LENSES[0], shipped), voxels, Levels(*levels), False)
            assert ((network(cells)[1][:, :64] > 0) == marked).all()


@pytest.mark.parametrize("lens", LENSES, ids=lambda lens: lens.name)
@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_runtimes_give_what_training_saw_through_each_lens(lens, shipped):
    image = np.random.default_rng(0).normal(size=(32, 32, 32))
    image[10:15, 8:17, 12:20] += 30
    cells = cells_of(image)
    torch.manual_seed(0)
    with torch.no_grad():
        measures = Measures(ALL, shipped)(cells, survey(cells), torch.arange(8**3))
        inputs = lens.prepare(lens.pick(measures), False).transpose(1, 2)
        gate, voxels = torch.nn.Linear(CELL_CONTRASTS, 1), torch.nn.Linear(inputs.shape[-1], 3)
        gate.bias.fill_(100)
        voxels.bias[2] = 100
        graph, _ = export(MarkerNet(gate, Measures(lens, shipped), voxels, Levels(0, 0), True))
        expected = voxels(inputs)[..., :2].transpose(1, 2).flatten(1).numpy()
    tile = cells[0].numpy()
    for runtime in (
        start_openvino(graph, tile.shape, exact=True),
        start_onnxruntime(graph, "CPUExecutionProvider", exact=True),
    ):
        (marks,) = runtime.mark([tile])
        assert marks.logits == pytest.approx(expected, abs=0.02)
