"""The JSON schema that editors use is that of the typed config."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from divcore.errors import InputError
from divcore.study.cases import expand
from divcore.study.json_schema import FILE, study_schema
from divcore.study.loading import BUNDLED, TOP_LEVEL, load_study, parse_study
from divcore.study.yaml_io import read_value

OWN = "name: s\ndatasets: {d: {file: f.csv, outcome: 2020, treatment: x, instrument: {a: z, b: [z, v]}%s}}\n"
SIMULATED = "name: s\ndatasets: {d: {simulate: weak_instrument%s}}\n"


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := json.loads(FILE.read_bytes()))
    return Draft202012Validator(schema)


def test_the_file_is_up_to_date(validator):
    assert validator.schema == json.loads(json.dumps(study_schema())), "python -m divcore.study.json_schema"


def test_the_bundled_and_documented_studies_are_valid(validator):
    pages = "".join(page.read_text() for page in (TOP_LEVEL / "docs").glob("*.md"))
    texts = [
        text for text in re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL) if re.search("(?m)^name:", text)
    ]
    assert texts
    for text in [
        *texts,
        *(file.read_text() for file in (TOP_LEVEL / "config.yaml", *BUNDLED.glob("*.yaml"))),
    ]:
        validator.validate(read_value(text))
    validator.validate(expand(load_study()).config)


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (OWN % ", clusters: c, direct_effects: 0.1" + "seeds: [3]\nmethods: div", True),
        (SIMULATED % ", alpha: [0, 1]" + "methods: {ols: , few: {method: div, replicates: 2}}", True),
        (OWN % ", covariate: w", False),
        (OWN % "" + "seeds: 0", False),
        (OWN % "" + "methods: {div: {replicate: 2}}", False),
        (OWN % "" + "questions: {levels: [50]}", False),
        (SIMULATED % ", alfa: 1", False),
        (SIMULATED % ", n: many", False),
    ],
)
def test_the_schema_and_the_command_agree(validator, tmp_path, text, valid):
    assert validator.is_valid(read_value(text)) == valid
    if valid:
        expand(parse_study(read_value(text), tmp_path, "s"))
    else:
        with pytest.raises(InputError):
            expand(parse_study(read_value(text), tmp_path, "s"))
