import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest

from divcore.report import accuracy_figures, effect_figures, style
from divcore.report.terminal import summary_text
from divcore.tables.files import RunTables

OUTCOME = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def visit(run_folder):
    """The report in Chromium, with every request and complaint that opening it caused."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(message))
        page.goto((run_folder / "report.html").as_uri())
        yield page, requests, complaints


def test_the_page_is_silent_and_self_contained(visit, run_folder):
    page, requests, complaints = visit
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list(run_folder.glob("figures/*.png"))) and min(widths) > 1000


def test_the_page_opens_with_the_answer_and_names_stay_text(visit):
    page = visit[0]
    assert page.title() == "</title><i>"
    assert page.locator("script, i").count() == 0
    answer = page.locator(".answer").first.inner_text()
    found = re.fullmatch(
        rf"Moving =1\+1 from (\S+) to (\S+) changes the mean of {re.escape(OUTCOME)} by (\S+) .*", answer
    )
    low, high, effect = (float(number.replace(",", "")) for number in found.groups())
    assert effect / (high - low) == pytest.approx(2000, rel=0.15)
    words = page.inner_text("body")
    for phrase in (
        "393 of the 400 rows",
        "Anderson-Rubin",
        "is not identified",
        "Imbens-Newey",
        "holds rows of",
    ):
        assert phrase in words
    assert words.count("affects the outcome only through the treatment") == 1
    assert not re.search(r"\bnan\b", words, re.IGNORECASE)


def test_the_page_fits_a_phone_and_a_sheet_of_paper(visit):
    page = visit[0]
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 658, "height": 900})  # A4 less its margins
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert page.pdf().startswith(b"%PDF")


def test_every_figure_has_both_formats_and_stays_in_its_folder(run_folder):
    names = {path.name for path in (run_folder / "figures").iterdir()}
    survey = [f"survey_{kind}" for kind in ("quantile_effects", "distributions", "curves", "average_effects")]
    simulated = [
        "illustration_samples",
        "illustration_densities",
        "mean_curves",
        "quantile_effects",
        "errors",
    ]
    assert names == {
        f"{n}.{kind}"
        for n in [*survey, "survey_bounds", "survey_direct_effect", *simulated, "league", "training"]
        for kind in ("png", "pdf")
    }


def test_figures_ignore_the_clock_and_the_users_settings(run_folder, monkeypatch):
    def draw(kind):
        with style.paper_style():
            return style.render(accuracy_figures.error_against_time(RunTables(run_folder)["league"]), kind)

    before = draw("png"), draw("pdf")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with matplotlib.rc_context({"lines.markeredgewidth": 9, "savefig.facecolor": "red"}):
        assert (draw("png"), draw("pdf")) == before


def test_extrapolation_is_shaded_where_the_support_ends(run_folder):
    run = RunTables(run_folder)
    with style.paper_style():
        figure = effect_figures.curves(run.rows("pooled_curves", dataset="../../survey"), run["support"])
    left, right = figure.axes[0].patches
    support = run.rows("support", dataset="../../survey").iloc[0]
    assert (left.get_x() + left.get_width(), right.get_x()) == pytest.approx((support.lower, support.upper))


def test_no_method_is_told_from_another_by_colour_alone():
    looks = [style.method_style(name, marker=True)["marker"] for name in style._METHODS]
    assert len(set(looks)) == len(looks)
    usual = ["div", "2sls", "ols", "control_linear", "control_spline"]
    assert len({str(style.method_style(name)["linestyle"]) for name in usual}) == len(usual)


def test_tables_hold_no_rows_and_trace_to_fits(run_folder, hostile_survey):
    written = "".join(path.read_text() for path in run_folder.glob("tables/*"))
    values = hostile_survey.select_dtypes("number").to_numpy().ravel()
    # The treatment's range, quartiles and support are observed values, as in any table of summary statistics.
    assert sum(repr(float(value))[:12] in written for value in values[np.isfinite(values)]) <= 10
    effects, fits = (pd.read_csv(run_folder / f"tables/{name}.csv") for name in ("effects", "fits"))
    assert set(effects["fit_keys"].astype(str)) == set(fits["fit_key"].astype(str))
    assert "'=1+1" in set(effects["treatment"])
    assert r"\textless{}script\textgreater{}" in (run_folder / "tables/effects.tex").read_text()


def test_a_useless_instrument_gives_no_effect_anywhere(run_folder):
    effects = RunTables(run_folder).rows("effects", dataset="useless", method=["div", "2sls"])
    assert set(effects["status"]) == {"not identified", "weak instrument"}
    assert set(effects.dropna(subset="estimate")["method"]) == {"2sls"}
    assert "with the weak-instrument set [-inf," in " ".join(summary_text(run_folder).split())
    effects = effects[effects["method"] != "2sls"]
    assert effects[["estimate", "lower", "upper"]].isna().all(axis=None)
    assert f"useless\n  The effect of =1+1 on {OUTCOME} is not identified." in summary_text(run_folder)


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not on the PATH")
def test_latex_tables_compile_and_fit_the_page(run_folder, tmp_path):
    tables = "".join(path.read_text() for path in sorted(run_folder.glob("tables/*.tex")))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
