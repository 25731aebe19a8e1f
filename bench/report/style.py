"""The one look of every chart.

    with styled():
        chart = Chart("The finding, as a sentence", "what is drawn")
        axes = chart.add_panel(2.8)
        axes.plot(..., color=BLUE)
    save(chart, Path("chart.svg"))

A chart grows downwards as keys, panels and notes are added. Lengths are inches; no layout engine runs.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation
from PIL import Image

from bench.model.errors import BenchError
from bench.report.lettering import FONT, fallback_fonts, text_height, text_width, wrap

# Hues from Okabe and Ito's colour-blind safe set, at lightnesses that stay apart in grey.
BLUE = "#0a66a8"
SKY = "#8cc4ea"
ORANGE = "#e69f00"
RED = "#b84a00"
GREY = "#b9c0c7"
PALE = "#e9ecef"
MUTED = "#59636e"
INK = "#1c2329"
HEAT = LinearSegmentedColormap.from_list("heat", ["#f1f5f9", SKY, BLUE, "#062f4f"])

WIDTH = 7.4
NOTEBOOK_WIDTH = 740  # pixels
MARGIN = 0.15
TEXT = 9.5
SMALL = 8.5
_TITLE = 12.5
_DPI = 150

_SETTINGS: dict[Any, Any] = {
    "font.family": [FONT, "sans-serif"],
    "font.sans-serif": [FONT, "Verdana", "Arial"],
    "font.size": TEXT,
    "text.color": INK,
    "text.parse_math": False,  # a step may be called $x^2$
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.facecolor": "white",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.labelsize": TEXT,
    "axes.linewidth": 0.8,
    "axes.axisbelow": True,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-7, 9),
    "grid.color": PALE,
    "grid.linewidth": 0.8,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": TEXT,
    "ytick.labelsize": TEXT,
    "hatch.linewidth": 0.7,
    "legend.frameon": False,
    "savefig.bbox": None,
    "savefig.facecolor": "white",
    "svg.fonttype": "none",  # text stays text: small files that can be searched
    "svg.hashsalt": "bench",  # the same results give the same file
}


@contextmanager
def styled() -> Iterator[None]:
    """Build a chart inside this. The caller's own matplotlib settings are left as they were."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@dataclass(frozen=True)
class Look:
    """How a series is drawn: as a bar, unless it has a `marker` or a `line` style."""

    fill: str
    edge: str = "none"
    hatch: str = ""
    marker: str = ""
    line: Literal["", "-", "--"] = ""

    def bar(self) -> dict[str, Any]:
        return {"facecolor": self.fill, "edgecolor": self.edge, "hatch": self.hatch or None, "linewidth": 0.9}

    def plot(self, **more: Any) -> dict[str, Any]:
        return {
            "color": self.fill,
            "linestyle": self.line or "none",
            "linewidth": 1.4,
            "marker": self.marker or "none",
            "markeredgecolor": self.edge,
            "markeredgewidth": 0.9,
            **more,
        }


class Chart(Figure):
    """A figure that keeps its style wherever it is drawn, and shows itself in a notebook."""

    def __init__(self, title: str = "", subtitle: str = "") -> None:
        super().__init__(figsize=(WIDTH, 1), dpi=_DPI, facecolor="white")
        FigureCanvasAgg(self)
        self.title = title
        self._used = MARGIN
        self._panels: list[tuple[Axes, tuple[float, float, float, float]]] = []
        self._from_top = self.dpi_scale_trans + ScaledTranslation(0, 1, self.transFigure)  # type: ignore[arg-type]
        heading = wrap(title, WIDTH - 2 * MARGIN, _TITLE, lines=3, bold=True)
        suptitle = self.suptitle(heading, x=MARGIN, y=-MARGIN, ha="left", size=_TITLE, weight="bold")
        suptitle.set_transform(self._from_top)
        self._grow(text_height(heading, _TITLE) + 0.05)
        self.title_height = (self._used - 0.03) / WIDTH
        if subtitle:
            self.add_note(subtitle, TEXT)
        self._grow(0.06)

    def add_note(self, note: str, size: float = SMALL) -> None:
        text = wrap(note, WIDTH - 2 * MARGIN, size, lines=4)
        self._write(MARGIN, self._used, text, size=size, color=MUTED, va="top")
        self._grow(text_height(text, size) + 0.04)

    def add_key(self, entries: Sequence[tuple[str, Look]]) -> None:
        """A legend that flows over as many lines as it needs."""
        left, line_height = MARGIN, 0.21
        for name, look in entries:
            label = wrap(name, WIDTH - 2 * MARGIN - 0.3, TEXT, lines=1)
            width = 0.27 + text_width(label, TEXT)
            if left > MARGIN and left + width > WIDTH - MARGIN:
                left = MARGIN
                self._grow(line_height)
            middle = self._used + line_height / 2
            if look.marker or look.line:
                across = [left, left + 0.2] if look.line else [left + 0.1]
                self.add_artist(Line2D(across, [-middle] * len(across), transform=self._from_top, **look.plot()))
            else:
                self.add_artist(Rectangle((left, -middle - 0.06), 0.2, 0.12, transform=self._from_top, **look.bar()))
            self._write(left + 0.27, middle, label, size=TEXT, va="center_baseline")
            left += width + 0.22
        self._grow(line_height + 0.04)

    def add_panel(
        self, height: float, *, left: float = 0.8, right: float = 0.25, above: float = 0.1, below: float = 0.52
    ) -> Axes:
        """Axes of that height, with room around them for their labels."""
        axes = self.add_axes((0, 0, 1, 1))
        self._panels.append((axes, (left, self._used + above, WIDTH - left - right, height)))
        self._grow(above + height + below)
        return axes

    def add_rows(self, names: Sequence[str], row_height: float, *, right: float = 0.25) -> Axes:
        """A panel with a named row at y = 0, 1, 2 ... from the top, and values along x."""
        labels = [wrap(name, 2.1, TEXT) for name in names]
        left = MARGIN + max(text_width(label, TEXT) for label in labels) + 0.12
        row_height = max(row_height, *(text_height(label, TEXT) + 0.06 for label in labels))
        axes = self.add_panel(row_height * len(names), left=left, right=right)
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0, pad=6)
        axes.locator_params(axis="x", nbins=5)
        axes.grid(axis="x")
        return axes

    def draw(self, renderer: RendererBase) -> None:
        with styled():
            for text in self._all_texts():
                if fallbacks := fallback_fonts(text.get_text()):
                    text.set_fontfamily([FONT, *fallbacks, "sans-serif"])
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def svg(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return buffer.getvalue()

    def png(self) -> bytes:
        """The image has no metadata. Dropping the alpha channel saves a quarter of the time that compression takes."""
        canvas = FigureCanvasAgg(self)
        canvas.draw()  # type: ignore[no-untyped-call]
        pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
        buffer = io.BytesIO()
        image = Image.frombuffer("RGBA", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "RGBA", 0, 1)
        image.convert("RGB").save(buffer, "PNG", compress_level=3)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": NOTEBOOK_WIDTH}

    def __repr__(self) -> str:
        return f"<Chart: {self.title}>"

    def _all_texts(self) -> Iterator[Text]:
        """Those that can hold a user's words. `findobj` would take several times as long."""
        yield from self.texts
        for axes in self.axes:
            yield from (*axes.texts, axes.title)
            for axis in (axes.xaxis, axes.yaxis):
                yield from (axis.label, *(tick.label1 for tick in axis.majorTicks))

    def _write(self, left: float, down: float, text: str, **options: Any) -> Text:
        return self.text(left, -down, text, transform=self._from_top, **options)

    def _grow(self, inches: float) -> None:
        self._used += inches
        total = round((self._used + MARGIN / 2) * _DPI) / _DPI
        self.set_size_inches(WIDTH, total)
        for axes, (left, top, width, height) in self._panels:
            axes.set_position((left / WIDTH, 1 - (top + height) / total, width / WIDTH, height / total))


def save(chart: Chart, path: Path) -> None:
    """Writes SVG or PNG, as the name's ending says."""
    render = {".svg": chart.svg, ".png": chart.png}.get(path.suffix.lower())
    if render is None:
        raise BenchError(f"A chart is written as SVG or PNG, and '{path}' names neither. End it with .svg or .png.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(render())
