"""How numbers and names are written for people. Standard library only: the terminal summary imports it."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise

METHOD_TITLES = {
    "div": "DIV",
    "div_reference": "DIV (authors' recipe)",
    "2sls": "2SLS",
    "ols": "OLS",
    "liml": "LIML",
    "ujive": "UJIVE",
    "control_linear": "Control, linear",
    "control_spline": "Control, spline",
    "imbens_newey": "Imbens-Newey",
    "hsic_x": "HSIC-X",
    "deep_gmm": "DeepGMM",
    "deep_iv": "DeepIV",
    "ivqr": "IVQR",
    "dive": "DIVE",
    "engression": "Engression",
    "model_free": "Model-free",
}

METRIC_TITLES = {
    "mean_mse": "Squared error of the mean curve",
    "mean_mse_central": "Squared error of the mean curve, central 90% of treatments",
    "quantile_mae": "Absolute error of the quantile curves",
    "wasserstein": "Wasserstein distance to the true distribution",
    "ate_mae": "Absolute error of the average effect",
    "qte_mae": "Absolute error of the quantile effects",
    "conditional_ate_rmse": "Root mean squared error of the conditional effect",
}

_FORMULA_START = ("=", "+", "-", "@", "\t", "\n", "'")
_NEGATIVE_NUMBER = re.compile(r"-\d+\.?\d*(e[+-]?\d+)?")
_FLOAT = re.compile(r"-?\d+(\.\d+(e[+-]\d+)?|e[+-]\d+)")
_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def method_title(method: str) -> str:
    return METHOD_TITLES.get(method, method)


def number(value: float, scale: float | None = None) -> str:
    """Three significant digits of `scale`, which defaults to the value; whole digits are never dropped."""
    if not math.isfinite(value):
        return ""
    scale = abs(scale if scale and math.isfinite(scale) else value)
    if value == 0 or scale < 1e-6 or abs(value) >= 1e15:
        return f"{value:z.3g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(scale)))}f}"


def settings(values: Iterable[str | float]) -> list[str]:
    """Treatment values as read from a table, with three digits or as many as tell them apart."""
    cells = [str(value) for value in values]
    # Only what Python writes for a float is shortened. Anything else is the name of a level, such as 01.
    numbers = {cell: float(cell) for cell in cells if _FLOAT.fullmatch(cell)}
    gap = min((high - low for low, high in pairwise(sorted(set(numbers.values())))), default=math.inf)

    def shortened(value: float) -> str:
        written = number(value, abs(value) if gap == math.inf else min(max(abs(value), gap / 10), 10 * gap))
        plain = written.rstrip("0").rstrip(".") if "." in written and "e" not in written else written
        return plain if abs(value) >= 10_000 else plain.replace(",", "")  # a year has no comma

    return [shortened(numbers[cell]) if cell in numbers else cell for cell in cells]


def contrast(treatment: str, x0: str | float, x1: str | float, held: str = "") -> str:
    """Such as "educ from 12 to 16", which states the direction of an effect."""
    low, high = settings([x0, x1])
    return f"{treatment} from {low} to {high}" + (f" (with {held})" if held else "")


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def spreadsheet_safe(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cell = cell.replace("\r", "\n")  # the CSV writer would leave a lone carriage return unquoted
    return f"'{cell}" if cell.startswith(_FORMULA_START) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def from_spreadsheet(cell: str) -> str:
    return cell.removeprefix("'")


def printable(text: str) -> str:
    """Without line breaks or control characters, which a terminal or TeX would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def latex(text: str) -> str:
    escaped = "".join(_LATEX.get(letter, letter) for letter in printable(text))
    return re.sub(r"(?:^|(?<=[\s(}]))-(?=\d)", "$-$", escaped)
