"""The summary printed after a run. Standard library only, so that printing it costs no start-up time."""

import csv
import textwrap
from itertools import groupby
from pathlib import Path

from divcore.tables import text

WIDTH = 100
MAX_DATASETS = 12


def summary_text(run: Path) -> str:
    """The run's findings, one paragraph a data set."""
    with (run / "tables" / "findings.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            {key: text.printable(text.from_spreadsheet(cell)) for key, cell in row.items()}
            for row in csv.DictReader(file)
        ]
    paragraphs = []
    for dataset, findings in groupby(rows, key=lambda row: row["dataset"]):
        lines = [dataset]
        for row in findings:
            sentence = f"Caution: {row['text']}" if row["kind"] == "caution" else row["text"]
            indent = "  " if row["kind"] == "answer" else "    "
            lines += textwrap.wrap(
                sentence,
                WIDTH,
                initial_indent=indent,
                subsequent_indent=indent + "  ",
                break_on_hyphens=False,
            )
        paragraphs.append("\n".join(lines))
    if len(paragraphs) > MAX_DATASETS:
        paragraphs[MAX_DATASETS:] = [f"{len(paragraphs) - MAX_DATASETS} more data sets are in report.html."]
    return "\n\n".join(paragraphs)
