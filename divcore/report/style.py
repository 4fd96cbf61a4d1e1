"""The look of every figure: sized for a journal page, and readable without colour."""

import functools
import io
import math
import re
import textwrap
import unicodedata
import uuid
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from divcore.tables import text

WIDTH = 7.0  # inches
DPI = 200
LATIN = "DejaVuSansLatin"
INK, GREY, SHADE = "#1a1a1a", "#767676", "#ececec"
# Okabe and Ito's colours without their yellow, then three of Paul Tol's.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933"]
DASHES: list[Any] = ["-", (0, (5, 2)), (0, (5, 1.5, 1, 1.5)), (0, (1.2, 1.5)), (0, (3, 1, 1, 1, 1, 1))]
MARKERS = "osD^vP<X>*hpdH8x"
TRUTH: dict[str, Any] = {
    "color": INK,
    "linestyle": (0, (2.5, 1.5)),
    "linewidth": 1.2,
    "zorder": 5,
    "label": "Truth",
}

# Colour and dash of each method, so that it looks the same in every figure.
_METHODS = {
    "div": (PALETTE[0], 0),
    "2sls": (PALETTE[1], 1),
    "control_spline": (PALETTE[2], 2),
    "control_linear": (PALETTE[3], 4),
    "ols": (GREY, 3),
    "div_reference": (PALETTE[5], 1),
    "hsic_x": (PALETTE[4], 0),
    "deep_gmm": (PALETTE[6], 4),
    "deep_iv": (PALETTE[7], 1),
    "imbens_newey": (PALETTE[8], 2),
    "ivqr": (PALETTE[7], 2),
    "dive": (PALETTE[4], 4),
    "engression": (GREY, 2),
    "liml": (PALETTE[5], 3),
    "ujive": (PALETTE[6], 2),
    "model_free": (PALETTE[1], 3),
}


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook, without pyplot's global state."""

    def _repr_png_(self) -> bytes:
        return render(self, "png")


@functools.cache
def _east_asian_font() -> str:
    """Registers the font of Chinese, Japanese and Korean letters, and returns its name."""
    from noto_cjk_sans_jp_regular import FONT_PATH

    fontManager.addfont(str(FONT_PATH))
    return FontProperties(fname=str(FONT_PATH)).get_name()


@functools.cache
def _latin_font() -> str:
    """Registers the Latin letters of DejaVu Sans, since cutting them from it for each PDF is slow."""
    file = Path(matplotlib.get_cachedir(), f"divcore-latin-1-{matplotlib.__version__}.ttf")
    try:
        if not file.is_file():
            _cut_latin_font(file)
        fontManager.addfont(file)
    except (OSError, RuntimeError):
        return "DejaVu Sans"
    return LATIN


def _cut_latin_font(file: Path) -> None:
    from fontTools import subset

    options = subset.Options(
        layout_features=["kern"], glyph_names=True, legacy_kern=True, notdef_outline=True
    )
    options.drop_tables += ["FFTM", "MATH"]
    font = subset.load_font(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), options)
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=[*range(0x20, 0x100), *range(0x2010, 0x2027), 0x2212, 0x2264, 0x2265])
    cutter.subset(font)
    for record in font["name"].names:
        if record.nameID in (1, 4, 6):  # the family, full and PostScript names
            record.string = LATIN
    font.save(partial := file.with_suffix(f".{uuid.uuid4().hex}"))
    partial.replace(file)


def _wide_letters(words: str) -> int:
    return sum(unicodedata.east_asian_width(letter) in "WF" for letter in words)


def paper_style() -> AbstractContextManager[None]:
    """Figures are made and saved inside this context. It ignores the user's matplotlibrc."""
    settings = {
        # seaborn's "ticks" style for a paper, written out because importing it takes most of a second.
        **dict.fromkeys(
            ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], ".15"
        ),
        **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize", "legend.title_fontsize"], 8.832),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 8.096),
        **{"lines.linewidth": 1.2, "lines.markersize": 4.8, "lines.solid_capstyle": "round"},
        **{"patch.linewidth": 0.8, "patch.edgecolor": "w", "patch.force_edgecolor": True},
        **{"axes.axisbelow": True, "grid.color": ".8"},
        "image.cmap": "viridis",
        "font.family": [_latin_font(), "DejaVu Sans", _east_asian_font()],  # installed with divcore
        "text.parse_math": False,  # a column named $x_1$ stays text
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.7,
        "axes.titlelocation": "left",
        "axes.formatter.limits": (-5, 7),
        "figure.constrained_layout.hspace": 0.06,
        "figure.constrained_layout.wspace": 0.04,
        "legend.frameon": False,
        "legend.handlelength": 2.6,
        **{f"{axis}tick.major.{key}": size for axis in "xy" for key, size in (("size", 3), ("width", 0.7))},
        **{f"{axis}tick.minor.{key}": size for axis in "xy" for key, size in (("size", 1.5), ("width", 0.5))},
    }
    return matplotlib.style.context(settings, after_reset=True)


def panels(
    count: int, columns: int | None = None, height: float | None = None, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure with `count` axes. `height` is that of one row, in inches."""
    columns = columns or (count if count < 4 else 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    height = height or {1: 3.1, 2: 2.6}.get(columns, 2.1)
    figure = NotebookFigure(figsize=(WIDTH, rows * height + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def method_style(method: str, marker: bool = False) -> dict[str, Any]:
    """Keywords for `Axes.plot`: a line, or with `marker` unjoined points."""
    spare = zlib.crc32(method.encode())
    color, dash = _METHODS.get(method, (PALETTE[1 + spare % 8], 1 + spare // 8 % 4))
    lead = method == "div"
    style = {"color": color, "label": text.method_title(method), "zorder": 4 if lead else 3}
    if marker:
        place = list(_METHODS).index(method) if method in _METHODS else 1 + spare % 12
        return style | {"marker": MARKERS[place], "markersize": 5.5 if lead else 4.5, "linestyle": "none"}
    return style | {"linestyle": DASHES[dash], "linewidth": 1.9 if lead else 1.2}


def label(axes: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """Label a panel, wrapping the user's names to its size."""
    grid = axes.get_gridspec()
    letters = 96 // (grid.ncols if grid else 1) - 6
    axes.set_xlabel(wrapped(x, letters))
    axes.set_ylabel(wrapped(y, 30 if letters < 40 else 38))
    axes.set_title(wrapped(title, letters))


def label_line(axes: Axes, name: str, height: float) -> None:
    """Name a line where it meets the right edge."""
    place = ("axes fraction", "data")
    axes.annotate(
        name, (1, height), (3, 0), xycoords=place, textcoords="offset points", va="center", fontsize=7
    )


def wrapped(words: str, letters: int) -> str:
    spaced = re.sub(r"(?<=\w)\[(?=\w+=)", " [", words)  # a line may break before a sweep's setting
    letters = round(letters / (1 + _wide_letters(words) / max(len(words), 1)))
    return textwrap.fill(text.printable(spaced), letters, max_lines=3, placeholder="...")


def shared_legend(figure: Figure) -> None:
    """One legend under the panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= {name: handle for name, handle in zip(labels, handles, strict=True) if name not in entries}
    if entries:
        fitting = max(1, 104 // (9 + max(map(len, entries))))
        if sum(8 + len(name) for name in entries) < 110:
            fitting = len(entries)
        columns = math.ceil(len(entries) / math.ceil(len(entries) / fitting))
        figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def log_ticks(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis; matplotlib's own labels are maths, which is turned off."""
    axis.set_major_locator(LogLocator(numticks=7))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    low, high = axis.get_view_interval()
    few_decades = high / low < 30
    minor = FuncFormatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "25" else "")
    axis.set_minor_formatter(minor if few_decades else NullFormatter())


def render(figure: Figure, kind: str) -> bytes:
    """A "png" or "pdf" file whose bytes depend on the picture alone."""
    blank = {"png": {"Software": None}, "pdf": {"Creator": None, "Producer": None, "CreationDate": None}}
    stream = io.BytesIO()
    # The East Asian font has PostScript outlines, which matplotlib would embed under TrueType's label.
    outlines = any(_wide_letters(label.get_text()) for label in figure.findobj(Text))
    with matplotlib.rc_context({"pdf.fonttype": 3} if outlines else {}):
        figure.savefig(stream, format=kind, dpi=DPI, metadata=blank[kind])
    return stream.getvalue()
