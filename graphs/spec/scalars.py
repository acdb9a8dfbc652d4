"""The unquoted words that YAML 1.2 parses as strings, but that YAML 1.1, JSON or Python define as other values."""

import re
from typing import Any

from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

EXTENDED_SCALAR_TAG = "!extended"

_CONSTANTS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_FLOAT = re.compile(r"[-+]?(\.[0-9]+e[0-9]+|inf|infinity|nan)", re.IGNORECASE | re.ASCII)


def is_boolean_word(value: Any) -> bool:
    """Return whether `value` is a string that spells a boolean, such as `no` or `False`."""
    return isinstance(value, str) and value.lower() in _CONSTANTS


def is_extended_scalar(text: str) -> bool:
    """Return whether `text`, if it is unquoted, is converted by `parse_extended_scalar`."""
    return text == "None" or is_boolean_word(text) or _FLOAT.fullmatch(text) is not None


def parse_extended_scalar(text: str) -> bool | float | None:
    """Convert `text`, which satisfies `is_extended_scalar`, to its value."""
    if text == "None":
        return None
    return _CONSTANTS[text.lower()] if is_boolean_word(text) else float(text)


class ExtendedResolver(VersionedResolver):
    """Tags each unquoted, untagged string that satisfies `is_extended_scalar` with `EXTENDED_SCALAR_TAG`."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_plain_string = kind is ScalarNode and implicit[0] and tag == self.DEFAULT_SCALAR_TAG
        return Tag(suffix=EXTENDED_SCALAR_TAG) if is_plain_string and is_extended_scalar(value) else tag
