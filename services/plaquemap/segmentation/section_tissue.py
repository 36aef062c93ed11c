"""Telling a stained section from the glass around it, in LAB and by the triangle threshold."""

import cv2
import numpy as np
from scipy import ndimage

LEAST_TISSUE_SHARE = 0.05
_SQUARE_UM = 250.0
_SPECK_UM, _NARROWEST_SECTION_UM, _LARGEST_GAP_UM = 40.0, 200.0, 100.0
_WHOLE_SECTION_UM, _MOST_CUT_OFF = 600.0, 0.25
_DUST_SHARE, _LARGEST_DUST_UM2 = 0.01, 2e6
_SPECK_DIFFERENCE, _MOST_SPECKS = 8.0, 0.01
_SHADING_SAMPLES, _SHADING_ROUNDS, _RIM = 128, 4, 0.2
_LEAST_TISSUE_GRAIN = 0.2
_PALEST_HOLE = 0.65
_BLACK, _WHITE_L = 12, 98.5
_DARKEST_GLASS_L, _MOST_GLASS_CHROMA, _MOST_GLASS_GRAIN = 65.0, 20.0, 0.8
_DARKEST_CLEAR_L, _MOST_CLEAR_CHROMA, _NARROWEST_BLANK_UM = 85.0, 6.0, 4000.0
_LEAST_GLASS_SHARE = 0.01
_LEAST_DIFFERENCE, _STEPS_PER_UNIT = 2.5, 4


def find_section(rgb: np.ndarray, pixel_um: float, scanned: np.ndarray | bool = True) -> np.ndarray:
    """All that was scanned is tissue, unless glass shows around something the size of a section."""
    scanned = scanned & ~_black_padding(rgb, pixel_um)
    # Deposits and nuclei must not decide, or the mask would follow the burden.
    smooth, sharp = _lab(cv2.medianBlur(rgb, _odd(_SPECK_UM / pixel_um))), _lab(rgb)
    tissue, glass = _apart_from_glass(smooth, sharp, scanned, pixel_um)
    white = smooth[..., 0] > _WHITE_L
    if white.any() and (glass is None or glass[0] > _WHITE_L):  # It may be padding around glass.
        inner, inner_glass = _apart_from_glass(smooth, sharp, tissue & ~white, pixel_um)
        if inner_glass is not None and _is_clear(inner_glass):
            return inner
    if glass is None and min(rgb.shape[:2]) * pixel_um > _NARROWEST_BLANK_UM and _is_blank(sharp):
        return np.zeros_like(tissue)
    return tissue


def without_sparse_squares(mask: np.ndarray, pixel_um: float) -> np.ndarray:
    """Squares with under 5% tissue are not analysed, so they are not counted as tissue either."""
    side = max(1, round(_SQUARE_UM / pixel_um))
    dense = sum_squares(mask, side) >= LEAST_TISSUE_SHARE * sum_squares(np.ones_like(mask), side)
    return mask & spread(dense, side, mask.shape)


def sum_squares(values: np.ndarray, side: int) -> np.ndarray:
    """The sum over each square of a 2D array. Those at the far edges may be smaller."""
    kind = np.result_type(values, np.int32)
    for axis in 0, 1:
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], side), axis, kind)
    return values


def spread(cells: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """Each cell's value on all its pixels."""
    return cells.repeat(side, axis=1)[:, : shape[1]].repeat(side, axis=0)[: shape[0]]


def _is_clear(colour: np.ndarray) -> bool:
    return bool(colour[0] > _DARKEST_CLEAR_L and np.hypot(*colour[1:]) < _MOST_CLEAR_CHROMA)


def _is_blank(lab: np.ndarray) -> bool:
    """A slide whose section floated off must not pass for healthy tissue."""
    some = lab[::3, ::3]
    usual = np.median(some, axis=(0, 1))
    return (
        _is_clear(usual)
        and (_difference(some, usual) > 2 * _LEAST_DIFFERENCE).mean() < _MOST_SPECKS
    )


def _apart_from_glass(
    smooth: np.ndarray, sharp: np.ndarray, within: np.ndarray, pixel_um: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """The tissue and the glass's colour; or `within` and None, if no glass shows in it."""
    glass = _brightest_plateau(smooth, within)
    if glass is None or np.hypot(*glass[1:]) > _MOST_GLASS_CHROMA:
        return within, None
    shaded = _shading(smooth, within, glass)
    difference = _difference(smooth, shaded)
    threshold = _threshold(np.minimum(difference[within] * _STEPS_PER_UNIT, 255).astype(np.uint8))
    pale = within & (difference <= threshold)
    bare = _opened(pale, _LARGEST_GAP_UM / pixel_um)
    if bare.sum() < _LEAST_GLASS_SHARE * within.sum():
        return within, None
    bare = _clear_parts(_joined_to(pale, bare), difference, _PALEST_HOLE * threshold)
    # Pale tissue differs from glass by its nuclei and deposits. A whole section leaves no doubt.
    detail = np.abs(sharp[..., 0] - smooth[..., 0])
    grain = detail[bare].mean()
    specks = _difference(sharp, shaded) > threshold + _SPECK_DIFFERENCE + 4 * grain
    tissue = within & ~bare
    is_clean = grain < _MOST_GLASS_GRAIN and specks[bare].mean() < _MOST_SPECKS
    is_whole = np.r_[tissue[0], tissue[-1], tissue[:, 0], tissue[:, -1]].mean() < _MOST_CUT_OFF
    width_um = _NARROWEST_SECTION_UM if is_clean else _WHOLE_SECTION_UM
    if not ((is_clean or is_whole) and _opened(tissue, width_um / pixel_um).any()):
        return within, None
    # The median wipes out what is thin, such as a vessel in the meninges.
    tissue |= within & specks
    if pixel_um < _SPECK_UM:
        tissue |= within & _is_busy(detail, bare, pixel_um)
    return _without_dust(tissue, pixel_um), glass


def _is_busy(detail: np.ndarray, bare: np.ndarray, pixel_um: float) -> np.ndarray:
    """Tissue with next to no counterstain has the colour of glass, but not its smoothness."""
    side = _odd(_LARGEST_GAP_UM / pixel_um)
    limit = _LEAST_TISSUE_GRAIN + 3 * np.quantile(cv2.blur(detail, (side, side))[bare][::7], 0.25)
    # Capped, so that the edge of a dark section or a grain of dust does not spread.
    busy = cv2.blur(np.minimum(detail, 3 * limit), (side, side)) > limit
    rim = np.ones((_odd(side / 2),) * 2, np.uint8)
    return cv2.erode(_opened(busy, 2 * side).view(np.uint8), rim) > 0


def _shading(lab: np.ndarray, within: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """The glass's colour at each pixel, as it changes evenly from one side to another."""
    step = -(-max(within.shape) // _SHADING_SAMPLES)
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in within.shape)
    y, x = np.meshgrid(rows[::step], columns[::step], indexing="ij")
    rim = within[::step, ::step] & (np.maximum(abs(y), abs(x)) > 1 - _RIM)
    terms, apart = np.stack([y**0, y, x, y * x], axis=2)[rim], lab[::step, ::step][rim] - glass
    slopes = np.zeros((4, 3), np.float32)
    for _ in range(_SHADING_ROUNDS):
        near = np.linalg.norm(apart - terms @ slopes, axis=1) < _LEAST_DIFFERENCE
        damping = np.eye(4, dtype=np.float32) * (1 + 0.002 * len(terms))
        slopes = np.linalg.solve(terms[near].T @ terms[near] + damping, terms[near].T @ apart[near])
    slopes *= near.sum() > (1 - _MOST_CUT_OFF) * len(near)  # Or it would be fitted to pale tissue.
    top, slant = (slopes[k] + columns[:, None] * slopes[k + 2] for k in (0, 1))
    return glass + top + rows[:, None, None] * slant


def _difference(lab: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """ΔE, but nothing that is brighter than glass is tissue."""
    apart = lab - glass
    np.minimum(apart[..., 0], 0, out=apart[..., 0])
    return np.sqrt(np.einsum("yxc,yxc->yx", apart, apart))


def _clear_parts(bare: np.ndarray, difference: np.ndarray, limit: float) -> np.ndarray:
    """Unlike a ventricle, a stretch of unstained white matter is faintly coloured throughout."""
    labels = ndimage.label(bare)[0][bare]
    sizes = np.bincount(labels)
    clear = np.bincount(labels, difference[bare]) <= limit * sizes
    clear[sizes.argmax()] = True
    kept = bare.copy()
    kept[bare] = clear[labels]
    return kept


def _threshold(steps: np.ndarray) -> float:
    """Zack's triangle, from the glass's peak to the far end of the histogram."""
    counts = np.bincount(steps)
    peak = int(counts[: int(_LEAST_DIFFERENCE * _STEPS_PER_UNIT)].argmax())
    # Where the tissue outnumbers the glass, the line must end at the tissue's peak, not pass it.
    beyond = steps[steps > _LEAST_DIFFERENCE * _STEPS_PER_UNIT]
    if not beyond.size:
        return _LEAST_DIFFERENCE
    end = int(np.median(beyond))
    below_line = np.linspace(counts[peak], 0, end - peak + 1) - counts[peak : end + 1]
    return max(_LEAST_DIFFERENCE, (peak + int(below_line.argmax())) / _STEPS_PER_UNIT)


def _brightest_plateau(lab: np.ndarray, within: np.ndarray) -> np.ndarray | None:
    lightness = lab[..., 0]
    counts = np.bincount(np.rint(lightness[within]).astype(np.uint8), minlength=102)
    near = np.convolve(counts, [1, 2, 1], "same") / 2
    peaks = (near == ndimage.maximum_filter1d(near, 5)) & (near > _LEAST_GLASS_SHARE * counts.sum())
    level = np.flatnonzero(peaks).max(initial=0)
    if level < _DARKEST_GLASS_L:
        return None
    return np.median(lab[within & (np.abs(lightness - level) <= 1.5)][::7], axis=0)


def _without_dust(mask: np.ndarray, pixel_um: float) -> np.ndarray:
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    areas = np.bincount(labels[mask])
    return (areas >= min(_DUST_SHARE * areas.max(), _LARGEST_DUST_UM2 / pixel_um**2))[labels]


def _black_padding(rgb: np.ndarray, pixel_um: float) -> np.ndarray:
    """Some scanners and every rotation leave it. Unlike a deposit, it is wide and at the edge."""
    black = cv2.inRange(rgb, np.zeros(3), np.full(3, _BLACK, float)) > 0
    seeds = _opened(black, _LARGEST_GAP_UM / pixel_um)
    seeds[1:-1, 1:-1] = False
    if not seeds.any():
        return seeds
    # Its border is blurred into the glass, where it would pass for tissue.
    return cv2.dilate(_joined_to(black, seeds).view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _joined_to(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    kept = np.zeros(count + 1, bool)
    kept[labels[seeds]] = True
    return kept[labels]


def _opened(mask: np.ndarray, width: float) -> np.ndarray:
    square = np.ones((_odd(width),) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, square) > 0


def _odd(width: float) -> int:
    return max(3, int(width) | 1)


def _lab(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
