"""Assembles report.html, one self-contained page, and the files under figures/."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd

from divcore.report import style
from divcore.report.blocks import Block, Figure, Finding, Items, Section, Table, Text
from divcore.report.data_sections import data_sections
from divcore.report.paper import paper_sections
from divcore.report.rests_on_section import rests_on_section
from divcore.report.specification_section import specification_section
from divcore.report.truth_sections import training_section, truth_sections
from divcore.tables import text
from divcore.tables.display import ANSWER, CAUTION
from divcore.tables.files import RunTables

MAX_FINDINGS = 60
MAX_SIMULATION_FINDINGS = 3

ASSUMPTIONS = [
    ("Exclusion", "The instrument affects the outcome only through the treatment."),
    (
        "Independence",
        "Given the covariates, the instrument is unrelated to whatever else drives the treatment and the "
        "outcome. The treatment does not itself affect the covariates.",
    ),
    (
        "Monotonicity",
        "At each value of the instrument, the treatment rises or falls steadily with one hidden factor. DIV "
        "needs this to recover a whole distribution. For a discrete treatment, the effect on people whom "
        "the instrument never moves also rests on the form of the fitted model.",
    ),
]


@dataclass(frozen=True)
class Picture:
    """A saved figure, as the template needs it."""

    name: str
    caption: str
    png: str


def write_report(run: Path, title: str, holds_rows: bool) -> None:
    """Write `report.html` and `figures/` from the run's tables alone.

    `holds_rows` says whether the run folder holds rows of the user's data, as its saved models may.
    """
    tables = RunTables(run)
    (run / "figures").mkdir(exist_ok=True)
    names: set[str] = set()
    with style.paper_style():
        sections = [
            {
                "title": section.title,
                "blocks": [
                    _save(b, run / "figures", names) if isinstance(b, Figure) else b for b in section.blocks
                ],
            }
            for section in _sections(tables, holds_rows)
            if section.blocks
        ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("divcore.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["word_columns"] = _word_columns
    page = environment.get_template("page.html").render(title=title, scope=_scope(tables), sections=sections)
    (run / "report.html").write_text(page, encoding="utf-8", newline="\n")


def _sections(run: RunTables, holds_rows: bool) -> Iterator[Section]:
    yield from paper_sections(run)
    yield Section("Findings", list(_findings(run)))
    yield specification_section(run)
    yield from data_sections(run)
    yield rests_on_section(run)
    yield from truth_sections(run)
    yield Section("Not run", list(_skipped(run["skipped"])))
    yield training_section(run)
    if not run["datasets"]["truth_known"].all():
        lead = "The estimates are causal only if these hold. They must be argued from how the data arose."
        yield Section("What no data can test", [Text(lead), Items(ASSUMPTIONS)])
    yield Section("About this run", [Items(_about(holds_rows))])


def _findings(run: RunTables) -> Iterator[Block]:
    findings: list[Finding] = []
    for _, row in run["findings"].iterrows():
        if row.kind == ANSWER:
            findings.append(Finding(row.dataset, row.text))
        else:
            (findings[-1].cautions if row.kind == CAUTION else findings[-1].details).append(row.text)
    known = set(run.rows("datasets", truth_known=True)["dataset"])
    simulations = [finding for finding in findings if finding.subject in known]
    if len(simulations) <= MAX_SIMULATION_FINDINGS or len(run["league"]) < 2:
        yield from findings[:MAX_FINDINGS]
        return
    yield from [finding for finding in findings if finding.subject not in known][:MAX_FINDINGS]
    yield from _overall(run, len(known))
    refused = {
        finding.subject: " ".join([finding.answer, *finding.cautions])
        for finding in simulations
        if finding.cautions
    }
    if refused:
        yield Items(list(refused.items())[:MAX_FINDINGS], frozenset(refused))


def _overall(run: RunTables, designs: int) -> Iterator[Finding]:
    """One finding for many simulations, in place of one each. It is about the first method, win or lose."""
    league = run["league"]
    first = next(method for method in run["fits"]["method"] if method in set(league["method"]))
    lead = league[league["method"] == first].iloc[0]
    multiples = [
        f"{text.number(row.relative_error)} for {text.method_title(row.method)}"
        for _, row in league.iterrows()
    ]
    yield Finding(
        f"{designs} data sets with a known truth",
        f"{text.method_title(first)} comes closest to the true mean curve in {lead.best_on} of "
        f"{lead.compared_on} comparisons.",
        [f"As a multiple of the lowest on the same data, squared error averages {'; '.join(multiples)}."],
    )


def _skipped(skipped: pd.DataFrame) -> Iterator[Block]:
    if skipped.empty:
        return
    rows = [
        (text.method_title(str(method)) or "Every method", ", ".join(part["dataset"]), reason)
        for (method, reason), part in skipped.groupby(["method", "reason"])
    ]
    yield Table(pd.DataFrame(rows, columns=["Method", "Data", "Reason"]), "What was left out, and why.")


def _about(holds_rows: bool) -> list[tuple[str, str]]:
    folder = (
        "The run folder holds rows of your data: its saved models keep the covariates and instruments. "
        "To leave them out, "
        ""
        "set save_models: false in the study, or pass --no-save-models to “divcore fit”."
        if holds_rows
        else "The run folder holds no rows of your data."
    )
    return [
        ("Sharing", f"{folder} This page, the figures and the tables hold no row-level records."),
        (
            "Intervals",
            "An estimate is the mean over seeds. Its interval covers sampling error and the spread between "
            "seeds. Where a fit has no measure of sampling error, no interval is given. DIV's fit to "
            "given rows is deterministic: its seed sets only the draws and the bootstrap, so agreement "
            "between seeds is no evidence of precision.",
        ),
        (
            "Files",
            "Numbers are in tables/ as CSV and LaTeX, and figures in figures/ as PNG and PDF. "
            "tables/fits.csv gives the key of each fit. Check the folder with “divcore audit”.",
        ),
        (
            "Method",
            "Holovchak, Saengkyongam, Meinshausen and Shen, “Distributional Instrumental Variable Method”, "
            "arXiv:2502.07641.",
        ),
    ]


def _scope(run: RunTables) -> str:
    fits = run["fits"]
    counts = {
        "data set": fits["dataset"].nunique(),
        "method": fits["method"].nunique(),
        "seed": fits["seed"].nunique(),
    }
    return " · ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())


def _save(block: Figure, folder: Path, taken: set[str]) -> Picture:
    """Save as PNG and PDF, under a name that no data set's label can turn into a path."""
    stem = name = re.sub(r"[^a-z0-9]+", "_", block.name.lower())[-80:].strip("_")
    while name in taken:
        name = f"{stem}_{sum(other.startswith(stem) for other in taken) + 1}" if name == stem else f"{name}_"
    taken.add(name)
    if engine := block.figure.get_layout_engine():
        engine.execute(block.figure)  # once, rather than again for each format
        block.figure.set_layout_engine(None)
    png = style.render(block.figure, "png")
    (folder / f"{name}.png").write_bytes(png)
    (folder / f"{name}.pdf").write_bytes(style.render(block.figure, "pdf"))
    return Picture(name, block.caption, base64.b64encode(png).decode())


def _word_columns(frame: pd.DataFrame) -> list[bool]:
    """Which columns hold words rather than numbers, and so align left."""
    cells = frame.astype(str).replace("not identified", "").to_numpy().T
    return [any(re.match(r"[^\d+\-.]", cell) for cell in column) for column in cells]
