import numpy as np
import pandas as pd
import pytest

from divcore import DIV, InputError, NotIdentifiedWarning
from divcore.data.sample import make_sample
from divcore.estimate.answers import estimate_fit
from divcore.methods.imbens_newey import ImbensNewey
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.report import style
from divcore.study.questions import Questions


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(0)
    z, h, e, u = rng.normal(size=(4, 500))
    treated = 2 * z + h + u > 0
    y, x = pd.Series(3 * treated - h + e, name="$y_1$"), pd.Series(np.where(treated, "yes", "no"), name="_x")
    return y, x, z


@pytest.fixture(scope="module")
def model(columns):
    return DIV(replicates=4).fit(*columns)


def test_the_summary_holds_the_models_own_answers(model):
    summary = model.summary(levels=np.array([0.2, 0.8]), confidence=0.9)
    assert summary[["x0", "x1"]].drop_duplicates().to_numpy().tolist() == [["no", "yes"]]
    assert list(summary["estimate"]) == pytest.approx(
        [float(model.ate("yes", "no")), *model.qte("yes", "no", [0.2, 0.8])]
    )
    assert list(summary.loc[0, ["lower", "upper"]]) == pytest.approx(
        model.interval("ate", "yes", "no", level=0.9)
    )


def test_plots_draw_the_models_own_answers(model):
    line = model.plot().axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(model.qte("yes", "no", line.get_xdata()))
    line = model.plot("curves").axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(model.mean(list(line.get_xdata())))
    figure = model.plot("distributions")
    line = figure.axes[1].lines[1]
    assert line.get_ydata() == pytest.approx(model.cdf("yes", line.get_xdata())[0])
    assert [text.get_text() for text in figure.legends[0].texts] == ["_x = no", "_x = yes"]
    assert style.render(figure, "png").startswith(b"\x89PNG")


def test_the_default_contrast_is_that_of_repeated_rows():
    z, h, e = np.random.default_rng(0).normal(size=(3, 300))
    x, weights = z + h, np.where(z > 0, 4, 1)
    summary = TwoStageLeastSquares().fit(x - h + e, x, z, weights=weights).summary()
    assert list(summary.loc[0, ["x0", "x1"]]) == pytest.approx(
        np.quantile(np.repeat(x, weights), [0.25, 0.75])
    )


def test_an_outcome_of_mostly_zeros_is_not_taken_for_a_discrete_one():
    z, h, e = np.random.default_rng(0).normal(size=(3, 300))
    figure = ImbensNewey(levels=5).fit(np.maximum(z + e - 1.4, 0), z + h, z).plot("distributions")
    assert figure.axes[0].get_ylabel() == "Density"


def test_a_contrast_asked_twice_is_answered_once(columns):
    model, contrast = TwoStageLeastSquares().fit(*columns), {"x0": "no", "x1": "yes"}
    estimate = estimate_fit(model, make_sample(*columns), Questions(contrasts=[contrast, {"x0": 0, "x1": 1}]))
    assert len(estimate.tables["effects"]) == 1


def test_bad_requests_name_their_remedy(model, columns):
    with pytest.raises(InputError, match=r"level: .*The questions are: contrasts, levels"):
        model.summary(level=[0.5])
    with pytest.raises(InputError, match="Choose from effects"):
        model.plot("histogram")
    with pytest.raises(InputError, match="no distribution"):
        TwoStageLeastSquares().fit(*columns).plot("distributions")


def test_an_unidentified_model_says_so(columns):
    with pytest.warns(NotIdentifiedWarning):
        model = DIV().fit(*columns[:2], np.random.default_rng(1).normal(size=500))
    with pytest.warns(NotIdentifiedWarning):
        summary = model.summary()
    assert set(summary["status"]) == {"not identified"} and summary["estimate"].isna().all()
    with pytest.raises(InputError, match="not identified"):
        model.plot()
