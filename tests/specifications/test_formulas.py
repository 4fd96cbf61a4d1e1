import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore.data.formula import parse_formula
from divcore.data.terms import formula_sample
from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fit(formula, data, **extras):
    return TwoStageLeastSquares().fit_formula(formula, data, **extras)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((age + 1)^2 - 3)", lambda d: (d["age"] + 1) ** 2 - 3),
        ("I(-age^2)", lambda d: -(d["age"] ** 2)),
        (
            "I(age > 2 & g == 'b' | year %% 5 == 0)",
            lambda d: (d["age"] > 2) & (d["g"] == "b") | (d["year"] % 5 == 0),
        ),
        ("log(`my age` * age.old)", lambda d: 2 * np.log(d["age"])),
        ("pmax(age, 2)", lambda d: d["age"].clip(lower=2)),
        ("age:year", lambda d: d["age"] * d["year"]),
    ],
)
def test_arithmetic(panel, term, expected):
    panel["my age"] = panel["age.old"] = panel["age"]
    assert formula_sample(f"y ~ {term} | x ~ z", panel).matrix("w")[:, 0] == pytest.approx(
        1.0 * expected(panel)
    )


@pytest.mark.parametrize(
    "terms", ["g * age", "g:age", "C(year) * g", "(age + g + weight)^2", "g / age", "C(year):g"]
)
def test_terms_span_what_formulaic_builds(panel, terms):
    from formulaic import model_matrix

    ours = np.c_[np.ones(len(panel)), formula_sample(f"y ~ {terms} | x ~ z", panel).matrix("w")]
    theirs = model_matrix(terms, panel).to_numpy()
    assert len({np.linalg.matrix_rank(matrix) for matrix in (ours, theirs, np.c_[ours, theirs])}) == 1


def test_derived_terms_follow_the_raw_columns(panel, tmp_path):
    fit("y ~ age + I(age**2) + log(weight):g + C(year) | x ~ z", panel).save(tmp_path / "model")
    model = TwoStageLeastSquares.load(tmp_path / "model")
    made = {f"by {level}": np.log(panel["weight"]) * (panel["g"] == level) for level in "abc"}
    w = panel[["age"]].assign(square=panel["age"] ** 2, year=panel["year"].astype("category"), **made)
    plain = TwoStageLeastSquares().fit(panel["y"], panel["x"], panel["z"], w)
    assert model.at({"age": 3}).mean(15) == pytest.approx(plain.at({"age": 3, "square": 9}).mean(15))
    assert model.mean(15, panel.head()) == pytest.approx(plain.mean(15, w.head()))
    assert model.among({"g": "b"}).mean(15) == pytest.approx(plain.mean(15, w[panel["g"] == "b"]).mean())
    with pytest.raises(InputError, match="not a covariate"):
        model.at({"I(age**2)": 9})


def test_an_interacted_treatment(panel, tmp_path):
    from linearmodels.iv import IV2SLS

    reference = IV2SLS.from_formula(
        "y ~ 1 + g + [x + x:b + x:c ~ z + z:b + z:c]",
        panel.assign(b=1.0 * (panel["g"] == "b"), c=1.0 * (panel["g"] == "c")),
    ).fit(debiased=True)
    fit("y ~ g | x + x:g ~ z + z:g", panel).save(tmp_path / "model")
    model, slopes = (
        TwoStageLeastSquares.load(tmp_path / "model"),
        reference.params[["x", "x:b", "x:c"]].to_numpy(),
    )
    assert list(model.coefficients()["term"]) == ["x", "x:g[b]", "x:g[c]"]
    assert model.coefficients()["estimate"].to_numpy() == pytest.approx(slopes)
    for effect in (
        model.ate(15, 14, {"g": "b"}),
        model.among({"g": "b"}).ate(15, 14),
        model.at({"g": "b"}).ate(15, 14),
    ):
        assert effect == pytest.approx(slopes[0] + slopes[1])
    shares = np.array([1, (panel["g"] == "b").mean(), (panel["g"] == "c").mean()])
    assert model.ate(15, 14) == pytest.approx(shares @ slopes)
    of_slopes = shares @ reference.cov.loc[["x", "x:b", "x:c"], ["x", "x:b", "x:c"]] @ shares
    of_shares = panel["g"].map({"a": 0, "b": slopes[1], "c": slopes[2]}).var() / len(panel)
    assert model.standard_error("ate", 15, 14) == pytest.approx(np.sqrt(of_slopes + of_shares), rel=0.01)


def test_a_moderator_that_the_fixed_effects_absorb(panel):
    panel["large"] = panel["firm"] % 2
    model = fit("y ~ large | firm | x + x:large ~ z + z:large", panel)
    assert model.among({"large": 1}).ate(15, 14) == pytest.approx(model.coefficients()["estimate"].sum())


def test_a_transformed_treatment_is_asked_for_raw_unless_it_merges_values(panel):
    logged = fit("log(y) ~ 1 | log(x) ~ z", panel)
    assert logged.ate(18, 15) == pytest.approx(np.log(18 / 15) * logged.coefficients()["estimate"][0])
    assert fit("y ~ 1 | I(x > 16) ~ z", panel).treatments.names == ("I(x > 16)",)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ agee | x ~ z", "no column 'agee'. Did you mean 'age'"),
        ("y ~ np.log(age) | x ~ z", "unknown function 'np.log'.*Did you mean log"),
        ("y ~ open('secret') | x ~ z", "unknown function 'open'"),
        ("y ~ I(__import__('os')) | x ~ z", "unknown function '__import__'"),
        ("y ~ I(age.__class__) | x ~ z", "no column 'age.__class__'"),
        ("y ~ I((age).real) | x ~ z", "not arithmetic"),
        ("y ~ I([age][0]) | x ~ z", "not arithmetic"),
        ("y ~ I(age + 9**9**9**9) | x ~ z", "not a finite number"),
        ("y ~ I(log(year - 3) > 0) | x ~ z", "not a finite number in row"),
        ("y ~ log(g) | x ~ z", "categorical"),
        ("y ~ age^2 | x ~ z", r"write I\(age\*\*2\)"),
        ("y - age ~ 1 | x ~ z", "would remove a term"),
        ("y ~ age - 1 | x ~ z", "intercept"),
        ("y ~ x | firm", "must read"),
        ("y ~ 1 | firm[age] | x ~ z", "varying slope"),
        ("y ~ 1 | log(firm) | x ~ z", "must be columns"),
        ("y ~ x:g | x ~ z", "uses the treatment 'x'"),
        ("y ~ 1 | x ~ z + I(x**2)", "uses the treatment 'x'"),
        ("y ~ z | x ~ z", "instrument and again as covariate"),
        ("y ~ " + "*".join(f"a{n}" for n in range(40)) + " | x ~ z", "over 2,000 terms"),
        ("y ~ C(firm):C(trade) | x ~ z", "over the limit"),
    ],
)
def test_refusals(panel, formula, message):
    with pytest.raises(InputError, match=message):
        formula_sample(formula, panel)


PIECES = [*"ab+-*/:^()|~`'{}[].,01 %", "**", "log(", "C(", "I(", "%in%", "==", "2", "\\", "\n", "#"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), st.integers(0, 3))
def test_any_text_is_parsed_or_refused(text, place):
    parts = ["y", "w", "f", "z"]
    parts[place] = text
    with contextlib.suppress(InputError):
        parse_formula("{} ~ {} | {} | x ~ {}".format(*parts))
