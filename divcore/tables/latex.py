"""LaTeX versions of the display tables. They need the booktabs and graphicx packages."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

from divcore.tables import text
from divcore.tables.display import Table


def write_latex(run: Path, name: str, tables: Iterable[Table]) -> None:
    """Write `tables/NAME.tex` with one float a table, unless there are none."""
    if floats := [to_latex(table) for table in tables]:
        content = "\n".join(["% Needs \\usepackage{booktabs,graphicx}", *floats])
        (run / "tables" / f"{name}.tex").write_text(content, encoding="utf-8", newline="\n")


def to_latex(table: Table) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{text.latex(table.caption)}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks only if too wide
        rf"\begin{{tabular}}{{l{'c' * (table.frame.shape[1] - 1)}}}",
        r"\toprule",
        _line(table.frame.columns),
        r"\midrule",
    ]
    for label, *cells in table.frame.to_numpy():
        stacked = zip_longest([label], *(cell.split("\n") for cell in cells), fillvalue="")
        lines += map(_line, stacked)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _line(cells: Iterable[str]) -> str:
    return " & ".join(map(text.latex, cells)) + r" \\"
