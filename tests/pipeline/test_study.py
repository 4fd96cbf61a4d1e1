import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore.errors import InputError
from divcore.study.cases import expand
from divcore.study.loading import load_study, narrow, parse_study
from divcore.study.yaml_io import read_yaml, to_yaml

SIMULATED = "name: s\ndatasets: {d: {simulate: small_sample}}\n"
FILE = "name: s\ndatasets:\n  d: {file: f.csv, treatment: x, instrument: z, %s}\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yaml").write_text(text)
        return load_study(tmp_path / "s.yaml")

    return load


def test_yaml_numbers_are_numbers_and_words_are_names(load):
    study = load(FILE % "outcome: no, covariates: [on, 2020, 007]" + "methods: {div_reference: {lr: 1e-3}}")
    (case,) = expand(study).cases
    assert (case.dataset.outcome, case.dataset.covariates) == (["no"], ["on", "2020", "007"])
    assert case.methods["div_reference"].settings["lr"] == 0.001


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("0123456789eE.+-_nNoOyY~<:# ", max_size=6) | st.floats(-1e30, 1e30) | st.integers()))
def test_written_yaml_reads_back_the_same(tmp_path_factory, values):
    file = tmp_path_factory.getbasetemp() / "round trip.yaml"
    file.write_text(to_yaml({"values": values}))
    assert read_yaml(file) == {"values": values}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SIMULATED + "seed: 3", "unknown key 'seed'. Did you mean 'seeds'"),
        (FILE % "outcomes: y", "at datasets.d: unknown key 'outcomes'. Did you mean 'outcome'"),
        ("name: s\ndatasets: {d: {simulat: zeros}}", "Did you mean 'simulate'"),
        (FILE % "covariates: w", "at datasets.d: the key 'outcome' is missing"),
        (FILE % "outcome: 1.10", "at datasets.d.outcome.0: YAML read this name as 1.1; put it in quotes"),
        (FILE % "outcome: y, rows: {age: {mini: 3}}", "at datasets.d.rows.age: .* Did you mean 'min'"),
        (FILE % "outcome: y, public: a", "exactly one of"),
        (SIMULATED + "questions: {level: [0.5]}", "at questions: .* Did you mean 'levels'"),
        (SIMULATED + "questions: {groups: {g: {amongst: {a: 1}}}}", "Did you mean 'among'"),
        (SIMULATED + "questions: {grid: 1000000}", "at questions.grid: .* 2000"),
        (SIMULATED + "methods: [dvi]", "unknown method 'dvi'. Did you mean 'div"),
        (SIMULATED + "methods: [ols, ols]", "'ols' is listed twice"),
        (SIMULATED + "methods: {div: {replicate: 3}}", "at methods.div: .* Did you mean 'replicates'"),
        (SIMULATED + "methods: {div: {replicates: many}}", "at methods.div.replicates: .*integer"),
        (SIMULATED + "methods: {div: {replicates: -1}}", "at methods.div: replicates must"),
        (SIMULATED + "seeds: 0", "at seeds: give a count from 1"),
        (SIMULATED + "seeds: 1000000000", "at seeds: give a count from 1"),
        (SIMULATED + "seeds: [1, 1]", "listed twice"),
        (SIMULATED + "name: t", "line 3: the key 'name' appears twice"),
        (SIMULATED + "device: tpu", "at device: .*'cpu' or 'cuda'"),
        (SIMULATED + "extensions: {m: 'absent.py:M'}", "at extensions.m: cannot load M from absent.py"),
        (SIMULATED + "extensions: {m: 'pathlib:Path'}", "must be a subclass"),
        (SIMULATED.replace("name: s", "name: ../up"), "at name: it names a folder"),
        (SIMULATED.replace("name: s", "name: store"), "folder of shared fits"),
        (SIMULATED.replace("small_sample", "smal_sample"), "Did you mean 'small_sample'"),
        (SIMULATED.replace("sample", "sample, n: 1e12"), "at datasets.d: n is"),
        (SIMULATED.replace("sample", "sample, n: []"), "the list is empty"),
        (SIMULATED.replace("sample", "sample, n: [100, 100.0]"), r"d\[n=100\] comes twice"),
        (SIMULATED.replace("sample", f"sample, n: {list(range(100, 200))}") + "seeds: 1000", "300,000 fits"),
        ("name: [", "line 1"),
        ("", "expected `key: value` lines"),
        ("a: &a [*a, *a]", "expands to over"),
        ("a: !!python/object/apply:len [[]]", "line 1: could not determine a constructor"),
        pytest.param("[" * 2000, "nested too deeply", id="deep"),
        pytest.param("#" * 1_000_001, "over 1,000,000 bytes", id="large"),
    ],
)
def test_a_bad_study_is_refused_with_cause_and_place(load, text, message):
    with pytest.raises(InputError, match=message):
        expand(load(text))


def test_lists_sweep_and_named_sets_split(load):
    study = load("""
        name: s
        datasets:
          m: {simulate: mean_design, outcome: [log, sine], n: [100, 1e3]}
          f: {file: f.csv, outcome: y, treatment: x, instrument: {near: a, both: [a, b]}}
    """)
    cases = {case.label: case for case in expand(study).cases}
    assert len(cases) == 6
    assert cases["m[outcome=sine,n=1000]"].scenario.settings.items() >= {"outcome": "sine", "n": 1000}.items()
    assert cases["f[instrument=both]"].dataset.instrument == ["a", "b"]


@pytest.mark.parametrize("name", [None, "paper", "benchmark"])
def test_the_written_config_is_the_same_study(name, tmp_path):
    first = expand(load_study(name))
    (tmp_path / "config.yaml").write_text(to_yaml(first.config))
    second = expand(load_study(tmp_path / "config.yaml"))
    assert second.config == first.config
    assert [(c.label, c.scenario, c.methods) for c in second.cases] == [
        (c.label, c.scenario, c.methods) for c in first.cases
    ]


def test_one_experiment_with_fewer_seeds_and_the_authors_recipe():
    study = narrow(load_study("paper"), only=["weak_instrument"], seeds=2, swaps={"div": "div_reference"})
    cases = expand(study).cases
    assert [case.label for case in cases] == ["weak_alpha_0", "weak_alpha_1", "weak_alpha_5"]
    for case in cases:
        assert case.seeds == [0, 1]
        assert case.methods.keys() & {"div", "div_reference"} == {"div_reference"}


def test_a_swap_keeps_the_settings_that_both_methods_have(load):
    study = narrow(
        load(SIMULATED + "methods: {div: {linear: true, replicates: 3}}"), swaps={"div": "div_reference"}
    )
    assert study.study.methods == {"div_reference": {"linear": True}}


def test_choosing_a_method_drops_the_data_sets_without_it(tmp_path):
    datasets = {"a": {"simulate": "zeros"}, "b": {"simulate": "zeros", "methods": ["ivqr", "ols"]}}
    study = parse_study({"name": "s", "datasets": datasets}, tmp_path, "s")
    assert [(case.label, *case.methods) for case in expand(narrow(study, methods=["ivqr"])).cases] == [
        ("b", "ivqr")
    ]
    with pytest.raises(InputError, match=r"--only: .*'c'"):
        narrow(study, only=["c"])
