"""A study's JSON schema, for editors. `python -m divcore.study.json_schema` writes its file."""

import json
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from divcore.study.loading import TOP_LEVEL
from divcore.study.registry import METHODS, SCENARIOS, load_class
from divcore.study.schema import MAX_SEEDS, SimulatedDataset, Study

FILE = TOP_LEVEL / "workflow" / "schemas" / "study.schema.json"
Schema = dict[str, Any]


class _WithShorthands(GenerateJsonSchema):
    """pydantic describes a value as it is kept. A study may give it in a shorter form."""

    def function_before_schema(self, schema: Any) -> Schema:
        kept = super().function_before_schema(schema)
        match schema["function"]["function"].__name__:
            case "_text":
                return {"anyOf": [kept, {"type": "integer"}]}
            case "_listed":
                return {"anyOf": [kept, kept["items"]]}
            case "_seed_list":
                return {"anyOf": [kept, {"type": "integer", "minimum": 1, "maximum": MAX_SEEDS}]}
            case "<lambda>":  # of a specification that changes nothing
                return {"anyOf": [kept, {"type": "null"}]}
        return kept

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _name(registry: dict[str, str]) -> Schema:
    """Editors offer the bundled names. `extensions` may add others."""
    return {"anyOf": [{"enum": list(registry)}, {"type": "string"}]}


def _settings(target: str) -> dict[str, Schema]:
    adapter = TypeAdapter(load_class(target).Settings)
    return adapter.json_schema(schema_generator=_WithShorthands)["properties"]


def _methods() -> Schema:
    labelled = {"type": "object", "properties": {"method": _name(METHODS)}}
    own = {
        name: {"type": ["object", "null"], "properties": _settings(target), "additionalProperties": False}
        for name, target in METHODS.items()
    }
    by_label = {
        "type": "object",
        "minProperties": 1,
        "properties": {name: {"anyOf": [own[name], labelled | {"required": ["method"]}]} for name in own},
        "additionalProperties": {"anyOf": [labelled, {"type": "null"}]},
    }
    return {"anyOf": [by_label, {"type": "array", "items": _name(METHODS), "minItems": 1}, _name(METHODS)]}


def _simulator(name: str, target: str) -> Schema:
    settings = {
        key: {"anyOf": [one, {"type": "array", "items": one}]} for key, one in _settings(target).items()
    }
    return {
        "if": {"properties": {"simulate": {"const": name}}, "required": ["simulate"]},
        "then": {
            "properties": settings,
            "propertyNames": {"enum": [*SimulatedDataset.model_fields, *settings]},
        },
    }


def study_schema() -> Schema:
    schema = Study.model_json_schema(schema_generator=_WithShorthands)
    parts = schema["$defs"]
    for part in (parts["Simulator"], parts["SimulatedDataset"]):
        part["properties"]["simulate"] = _name(SCENARIOS)
    parts["SimulatedDataset"]["allOf"] = [_simulator(*pair) for pair in SCENARIOS.items()]
    parts["Methods"] = _methods()
    for owner in (schema, parts["SimulatedDataset"], parts["FileDataset"]):
        owner["properties"]["methods"] = {"$ref": "#/$defs/Methods"}
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


if __name__ == "__main__":
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_text(json.dumps(study_schema(), indent=1) + "\n", encoding="utf-8")
