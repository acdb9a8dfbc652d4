"""A JSON Schema for specs, generated from the settings and component classes, for completion in editors."""

from types import NoneType
from typing import Any, Literal, Union

from components import BUILT_IN
from components.spaces import SPACE_TYPES
from graphs.reporting.component_reference import get_option_docs, get_summary
from graphs.spec.inheritance import SPEC_VERSION
from graphs.spec.settings import BEST_METRIC_PATTERN, LOOP_TRIGGERS, ClockSettings, EnvSettings, RunSettings
from graphs.spec.subgraphs import ENTRY_KEYS
from graphs.spec.type_validation import get_options, split_annotation

Schema = dict[str, Any]

_SCALAR_TYPES = {int: "integer", float: "number", bool: "boolean", str: "string", NoneType: "null"}
_PLACEHOLDER: Schema = {"type": ["string", "null"], "pattern": r"^\$|%$|^required$"}
"""What may replace a value of any type: a reference, a percentage of the run, `required`, or null."""
_TYPED_ENTRY: Schema = {"$ref": "#/definitions/typed"}
"""A value that is validated as a component if it is a mapping with a `type`."""


def build_spec_schema() -> Schema:
    """Return the JSON Schema (draft 7) of a spec file."""
    string_list = _make_value_schema(list[str])
    string = _make_value_schema(str)
    integer = _make_value_schema(int)
    named_entries = _make_mapping_schema(_TYPED_ENTRY)
    env = _make_options_schema(EnvSettings)
    component_trigger = {"type": "string", "pattern": r"\."}
    trigger = {"anyOf": [{"enum": list(LOOP_TRIGGERS)}, component_trigger, _make_options_schema(ClockSettings)]}
    event = _make_object_schema(at=trigger, when=string, times=integer, do=string_list)
    phase = _make_object_schema(steps=integer, episodes=integer, events=string_list, frozen=string_list, env=env)
    mode = _make_object_schema(
        events=string_list, inputs=named_entries, probes=named_entries, phase=string, when=_make_value_schema(bool)
    )
    sections = _make_object_schema(
        version={"const": SPEC_VERSION},
        extends={"type": "string"},
        imports=string_list,
        env=env,
        run=_make_run_schema(),
        params=named_entries,
        spaces=named_entries,
        components=named_entries,
        state=named_entries,
        flows=_make_mapping_schema(string_list),
        events=_make_mapping_schema(event),
        phases=_make_mapping_schema(phase),
        modes=_make_mapping_schema(mode),
    )
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Skillwire spec"}
    return header | sections | {"definitions": {"typed": _make_typed_entry_schema()}}


def _make_run_schema() -> Schema:
    schema = _make_options_schema(RunSettings)
    schema["properties"]["best_metric"]["pattern"] = f"^{BEST_METRIC_PATTERN}$"
    return schema


def _make_typed_entry_schema() -> Schema:
    built_in_names = [{"const": name, "description": get_summary(cls)} for name, cls in BUILT_IN.items()]
    # Any other string may name a user-defined component.
    type_schema = {"anyOf": [*built_in_names, {"enum": list(SPACE_TYPES)}, {"type": "string"}]}
    entry_properties: dict[str, Schema] = {key: {} for key in ("type", *ENTRY_KEYS)}
    options_by_type = [
        {
            "if": {"type": "object", "properties": {"type": {"const": name}}, "required": ["type"]},
            "then": _make_options_schema(cls, **entry_properties),
        }
        for name, cls in BUILT_IN.items()
    ]
    return {"properties": {"type": type_schema}, "allOf": options_by_type}


def _make_options_schema(cls: type, **extra_properties: Schema) -> Schema:
    """Return the schema of the options of `cls`. None is required, since an extended spec may set it."""
    docstrings = get_option_docs(cls)
    properties = {}
    for name, parameter in get_options(cls).items():
        properties[name] = _make_value_schema(parameter.annotation)
        if name in docstrings:
            properties[name]["description"] = docstrings[name]
    return _make_object_schema(**properties, **extra_properties)


def _make_object_schema(**properties: Schema) -> Schema:
    """Return the schema of a mapping that has only the keys of `properties`."""
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _make_mapping_schema(value_schema: Schema) -> Schema:
    """Return the schema of a mapping from any names to values that match `value_schema`."""
    return {"type": ["object", "null"], "additionalProperties": value_schema}


def _make_value_schema(annotation: Any) -> Schema:
    """Return the schema of a value of the type `annotation`, or of a placeholder for one."""
    return {"anyOf": [_make_type_schema(annotation), _PLACEHOLDER]}


def _make_type_schema(annotation: Any) -> Schema:
    origin, arguments = split_annotation(annotation)
    if origin is Union:
        return {"anyOf": [_make_type_schema(argument) for argument in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (list, tuple):
        return {"type": "array", "items": _make_value_schema(arguments[0]) if arguments else {}}
    if origin in _SCALAR_TYPES:
        return {"type": _SCALAR_TYPES[origin]}
    if origin in (Any, object):
        return {}
    if origin is dict:
        return {"type": "object"}
    return {"type": "object", "allOf": [_TYPED_ENTRY]}
