"""Captions for Snakemake's own report. They are HTML on one line, in which a user's text stays text."""

import csv
import html
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_FIGURE = re.compile(r"<figcaption><b>.*?</b>(.*?)\(figures/(\w+)\.pdf\)</figcaption>", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Captions:
    """Of the figures and tables in a workspace."""

    workspace: Path

    def __repr__(self) -> str:
        return "captions"

    def figure(self, name: str) -> str:
        """The one that report.html gives it."""
        return _line(self._figures.get(name, name.replace("_", " ")))

    def table(self, name: str) -> str:
        """Its size and columns."""
        with (self.workspace / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            columns, count = next(rows, []), sum(1 for _ in rows)
        return _line(f"{count:,} {'row' if count == 1 else 'rows'}. Columns: {', '.join(columns)}.")

    @cached_property
    def _figures(self) -> dict[str, str]:
        page = (self.workspace / "report.html").read_text(encoding="utf-8")
        return {name: html.unescape(caption) for caption, name in _FIGURE.findall(page)}


def _line(text: str) -> str:
    return html.escape(" ".join("".join(c if c.isprintable() else " " for c in text).split()))
