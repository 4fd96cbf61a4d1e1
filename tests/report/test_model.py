import numpy as np
import pandas as pd
import pytest

from divcore import DIV, InputError, NotIdentifiedWarning
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.report import style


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
