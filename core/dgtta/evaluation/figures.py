"""The report's box plots and overlays."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import StrMethodFormatter

from dgtta.evaluation.cases import Metric
from dgtta.evaluation.grids import values_on
from dgtta.evaluation.results import row_name
from dgtta.evaluation.statistics import Summary
from dgtta.imaging.overlay import display_window, richest_planes
from dgtta.imaging.volume import Box, Volume, bounding_box, widened

_BASELINE, _PREDICTION, _ERROR = "#c4c9cf", "#7fb2e5", "#ff2bd6"
_OPACITY = 0.5
_MARGIN = 40.0  # mm shown round the structures

# Pictures are cut from arrays that run to the inferior, posterior and left: (axis cut across, top, left, right).
_AXES = "IPL"
_PLANES = ((0, "A", "R", "L"), (1, "S", "R", "L"))


def box_plot(summaries: Sequence[Summary], heading: str, metric: Metric) -> Figure:
    """A box per structure, with the median (line), the mean (+), every case (dot) and the significance (stars)."""
    compared = any(summary.baseline for summary in summaries)
    figure = Figure(figsize=(max(7.5, 1.5 + len(summaries) * (0.7 if compared else 0.5)), 3.6), layout="constrained")
    axes = figure.subplots()
    for place, summary in enumerate(summaries):
        _box(axes, [metric.scale * value for value in summary.values.values()], place + 0.2 * compared, _PREDICTION)
        if summary.baseline:
            _box(axes, [metric.scale * value for value in summary.baseline.values()], place - 0.2, _BASELINE)
        axes.text(place, 1, summary.stars, transform=axes.get_xaxis_transform(), ha="center", va="bottom")
    axes.axvline(len(summaries) - 1.5, color="0.6", linewidth=0.8, linestyle=":")
    names = [row_name(summary) for summary in summaries]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor", parse_math=False)
    axes.set(ylabel=heading, xlim=(-0.6, len(names) - 0.4), axisbelow=True)
    if metric.unit == "mm":  # A missed structure lies a hundred times farther off than the rest.
        axes.set_yscale("symlog", linthresh=1, linscale=0.4, subs=range(2, 10))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set_ylim(0, max(1, 1.2 * axes.dataLim.ymax))
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    if compared:
        keys = [Patch(color=_BASELINE, label="Baseline"), Patch(color=_PREDICTION, label="Prediction")]
        figure.legend(handles=keys, loc="outside upper right", ncols=2, frameon=False)
    return figure


def _box(axes: Axes, values: Sequence[float], place: float, colour: str) -> None:
    axes.boxplot(
        values,
        positions=[place],
        widths=0.34,
        patch_artist=True,
        showmeans=True,
        showfliers=False,
        manage_ticks=False,
        boxprops={"facecolor": colour},
        medianprops={"color": "black"},
        meanprops={"marker": "+", "markeredgecolor": "black", "markersize": 9},
    )
    axes.plot(place + np.linspace(-0.1, 0.1, len(values) + 2)[1:-1], values, ".", color="0.2", markersize=3, alpha=0.6)


def overlays(scan: Volume | None, maps: Mapping[str, Volume], colours: Sequence[tuple[int, int, int]]) -> Figure:
    """An axial and a coronal slice of each titled map, with an outline where it differs from the first.

    The maps number their structures alike, from 1 in the order of `colours`. The slices are those on which the first
    has the most structures, in the radiological convention.
    """
    grid = next(iter(maps.values())).reoriented(_AXES)
    box = _view(grid)
    arrays = {title: values_on(volume, grid)[box] for title, volume in maps.items()}
    truth = grid.array[box]
    background = np.zeros(truth.shape, np.uint8) if scan is None else values_on(scan, grid)[box]
    low, high = (0, 1) if scan is None else display_window(scan)
    planes = richest_planes(truth)
    palette, size = np.array([(0, 0, 0), *colours]) / 255, grid.spacing * truth.shape

    heights = [size[1 - axis] / size[2] for axis, *_ in _PLANES]
    width = 3.2 / max(1.0, sum(heights) / 2.5)
    figure = Figure(figsize=(width * len(maps), width * sum(heights) + 0.3), layout="constrained")
    panels = figure.subplots(len(_PLANES), len(maps), height_ratios=heights, squeeze=False)
    for row, (axis, *letters) in zip(panels, _PLANES, strict=True):
        index = planes[axis]
        grey = np.atleast_3d(np.interp(background.take(index, axis), (low, high), (0, 1)))
        for axes, array in zip(row, arrays.values(), strict=True):
            labels = array.take(index, axis)
            picture = np.where(labels[..., None] > 0, grey + _OPACITY * (palette[labels] - grey), grey)
            axes.imshow(picture, aspect=grid.spacing[1 - axis] / grid.spacing[2], interpolation="nearest")
            outline = LineCollection(list(_outline(labels != truth.take(index, axis))), colors=_ERROR, linewidths=0.7)
            axes.add_collection(outline, autolim=False)
            for letter, x, y in zip(letters, (0.5, 0.03, 0.97), (0.95, 0.5, 0.5), strict=True):
                text = axes.text(x, y, letter, color="white", transform=axes.transAxes, ha="center", va="center")
                text.set_path_effects([withStroke(linewidth=2, foreground="black")])
            axes.set_axis_off()
    for axes, title in zip(panels[0], maps, strict=True):
        axes.set_title(title, fontsize=10)
    return figure


def _view(grid: Volume) -> Box:
    box = bounding_box(grid.array > 0)
    return (slice(None),) * 3 if box is None else widened(box, _MARGIN / grid.spacing)


def _outline(mask: np.ndarray) -> np.ndarray:
    """The pixel edges between a mask and the rest, as segments of two (x, y) points."""
    framed = np.pad(mask, 1)
    level = np.argwhere(np.diff(framed[:, 1:-1], axis=0))[:, None, ::-1] + np.array([(-0.5, -0.5), (0.5, -0.5)])
    upright = np.argwhere(np.diff(framed[1:-1], axis=1))[:, None, ::-1] + np.array([(-0.5, -0.5), (-0.5, 0.5)])
    return np.concatenate([level, upright])
