"""What all plots share: colours, axes and safe labels."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from bayescv.findings import label_text

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, VERMILION, _, SKY = PALETTE
GREY = "#666666"
MARKERS = "osD^vP"
SIZE = (5.6, 3.8)
MANY_POINTS = 2000
LINE, MAX_LINES = 26, 40
WIDE_COVERAGE_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Microsoft YaHei")


def safe(label: Any, most: int = 44) -> str:
    """Keep a label from being read as mathematics, and shorten it in the middle if long."""
    text = "".join(c if c.isprintable() else " " for c in label_text(label))
    if len(text) > most:
        text = f"{text[: most // 3]}…{text[most // 3 - most + 1 :]}"
    return text.replace("$", r"\$")


def folded(label: Any) -> str:
    """Write a long label on two lines, since the part that a shortening cuts may be its point."""
    text = str(label)
    if len(text) <= LINE:
        return safe(text)
    breaks = [at + 1 for at, character in enumerate(text[:-1]) if character in "[ "]
    cut = min(breaks or [len(text) // 2], key=lambda at: abs(at - len(text) / 2))
    return f"{safe(text[:cut].rstrip(), LINE + 4)}\n{safe(text[cut:], LINE + 4)}"


def new_axes(n_panels: int = 1, height: float = SIZE[1]) -> Any:
    """Open a figure."""
    from matplotlib import pyplot

    width = SIZE[0] if n_panels == 1 else 4.8 * n_panels
    return pyplot.subplots(1, n_panels, figsize=(width, height), layout="constrained")[1]


def height_for(labels: Sequence[Any]) -> float:
    """Give the height of a figure with a labelled line for each of the first labels."""
    labels = labels[:MAX_LINES]
    pitch = 0.36 if any(len(str(label)) > LINE for label in labels) else 0.24
    return max(2.4, 1.5 + pitch * len(labels))


def dots(n_points: int) -> dict[str, Any]:
    """Style a scatter so that it stays readable, and small on disk, with many points."""
    return {
        "s": float(np.clip(3000 / max(n_points, 1), 2, 18)),
        "alpha": float(np.clip(30 / np.sqrt(max(n_points, 1)), 0.15, 0.85)),
        "linewidths": 0,
        "rasterized": n_points > MANY_POINTS,
    }


def line_style(number: int) -> dict[str, Any]:
    """Give each of many lines its own pairing of colour and marker."""
    marker = MARKERS[(number + number // len(PALETTE)) % len(MARKERS)]
    return {"color": PALETTE[number % len(PALETTE)], "marker": marker, "markersize": 4}


def legend(ax: Axes, n_columns: int = 3, right: bool = False) -> None:
    """Put a legend under the axes, where it hides no data."""
    artists: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    named = [
        a
        for a in artists
        if not str(a.get_label() or "_child").startswith(("_child", "_nolegend", "_container"))
    ]
    under = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-34, units="points")
    box = ax.legend(
        named,
        [str(artist.get_label()) for artist in named],
        loc="upper right" if right else "upper center",
        bbox_to_anchor=(1 if right else 0.5, 0),
        bbox_transform=under,
        ncols=n_columns,
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
    )
    for handle in box.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set(alpha=1, sizes=[20])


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
