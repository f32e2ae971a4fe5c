"""What all figures share: their size, their colours, and the handling of the user's own text."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from jaxnets.report.wording import printable

#: Okabe and Ito's colours and four of Tol's, which stay apart under colour blindness. Markers repeat the distinction.
COLOURS: tuple[str, ...] = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#882255")
COLOURS += ("#999933", "#332288", "#44AA99", "#F0E442")
MARKERS = "os^Dv<>PX*ph"
INK = "#222222"

# One panel of this width keeps ten-point text readable on a phone.
_INCHES = 4.8
_LOGARITHMIC_RATIO = 8


def new_figure(caption: str, x: str, y: str, *, height: float = 3.5, grid: bool = True) -> tuple[Figure, Axes]:
    figure = Figure((_INCHES, height), layout="constrained", label=caption)
    axes = figure.add_subplot(xlabel=literal(x, 60), ylabel=literal(y, 44), axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    if grid:
        axes.grid(color="#e6e6e6", linewidth=0.7)
    return figure, axes


def literal(value: Any, longest: int = 24) -> str:
    """Text that matplotlib draws as it is, not as mathematics. What is too long loses its middle."""
    text = " ".join(printable(value).split())
    if len(text) > longest:
        text = f"{text[: longest // 2]}\u2026{text[-((longest - 1) // 2) :]}"
    return text.replace("$", r"\$")


def add_legend(figure: Figure, handles: Sequence[Any], labels: Iterable[Any], title: str | None = None) -> None:
    """Above the axes, where it hides no data."""
    texts = [literal(label, 56) for label in labels]
    columns = max(1, min(len(texts), 56 // (max(map(len, texts)) + 6)))
    options: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "columnspacing": 1.2}
    # A leading space stops matplotlib from hiding a label that starts with an underscore.
    texts = [f" {text}" for text in texts]
    figure.legend(handles, texts, loc="outside upper center", ncols=columns, title=title and literal(title), **options)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(texts) // columns))


def name_ticks(axis: Axis, names: Sequence[Any], most: int = 20) -> None:
    """A name at each whole number, or at evenly spaced ones if there are too many."""
    places = range(0, len(names), -(-len(names) // most))
    # Names that differ only in their middle need more room.
    for longest in (18, 26, 34):
        if len(set(texts := [literal(names[place], longest) for place in places])) == len(texts):
            break
    is_crowded = axis.axis_name == "x" and len(texts) * (max(map(len, texts)) + 1) > 38  # type: ignore[attr-defined]
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(places, texts, fontsize=9, **slant)


def spans_decades(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and known.min() > 0 and known.max() > _LOGARITHMIC_RATIO * known.min())


def make_logarithmic(axes: Axes, side: str) -> None:
    """Call it once the data is drawn. Ticks are plain numbers."""
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    low, high = np.log10(getattr(axes, f"get_{side}lim")())
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high - low < 2.4 else (1,), numticks=7))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def as_svg(figure: Figure) -> bytes:
    """Text stays text, for the browser to set in fonts that have letters which matplotlib's lack."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxnets"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(file, format="svg", dpi=160, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()
