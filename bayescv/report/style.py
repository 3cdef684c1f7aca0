"""What all plots share: colours, axes and safe labels."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.text import Text

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#666666"
MARKERS = "osD^vP"
SIZE = (5.6, 3.8)
MANY_POINTS = 2000
WIDE_COVERAGE_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Microsoft YaHei")


def safe(label: Any, most: int = 44) -> str:
    """Keep a label from being read as mathematics, and shorten it in the middle if long."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    if len(text) > most:
        text = f"{text[: most // 3]}…{text[most // 3 - most + 1 :]}"
    return text.replace("$", r"\$")


def new_axes(n_panels: int = 1, height: float = SIZE[1]) -> Any:
    """Open a figure."""
    from matplotlib import pyplot

    width = SIZE[0] if n_panels == 1 else 4.8 * n_panels
    return pyplot.subplots(1, n_panels, figsize=(width, height), layout="constrained")[1]


def height_for(n_rows: int) -> float:
    """Give the height of a figure with one labelled line for each row."""
    return max(2.2, 1.3 + 0.24 * n_rows)


def dots(n_points: int) -> dict[str, Any]:
    """Style a scatter so that it stays readable, and small on disk, with many points."""
    return {
        "s": float(np.clip(3000 / max(n_points, 1), 2, 18)),
        "alpha": float(np.clip(30 / np.sqrt(max(n_points, 1)), 0.15, 0.85)),
        "linewidths": 0,
        "rasterized": n_points > MANY_POINTS,
    }


def legend(ax: Axes, n_columns: int = 3) -> None:
    """Put a legend under the axes, where it hides no data."""
    from matplotlib.transforms import offset_copy

    artists: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    named = [
        a
        for a in artists
        if not str(a.get_label() or "_child").startswith(("_child", "_nolegend", "_container"))
    ]
    under = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-34, units="points")
    ax.legend(
        named,
        [str(artist.get_label()) for artist in named],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=under,
        ncols=n_columns,
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
    )


@cache
def _fallback_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in WIDE_COVERAGE_FONTS if name in installed]


def finish(ax: Axes, title: str, xlabel: str = "", ylabel: str = "") -> Axes:
    """Label the axes, and let other scripts fall back on an installed font that has them."""
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily([*rcParams["font.family"], *_fallback_fonts()])
    return ax
