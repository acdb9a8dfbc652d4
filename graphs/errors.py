"""The errors that users see, located in the spec where possible."""

import difflib
from collections.abc import Iterable
from pathlib import Path

import attrs


@attrs.frozen
class SourceLocation:
    """Where a value was written: a line of a file, or another named source such as a `--set` argument."""

    source: Path | str
    line: int | None = None

    @property
    def directory(self) -> Path:
        """The directory against which a relative path written here is resolved."""
        return self.source.parent if isinstance(self.source, Path) else Path.cwd()

    def __str__(self) -> str:
        source = self.source
        if isinstance(source, Path) and source.is_relative_to(Path.cwd()):
            source = source.relative_to(Path.cwd())
        return str(source) if self.line is None else f"{source}:{self.line}"


class SpecError(ValueError):
    """Invalid input: an error in a spec, an override, an argument or a run directory, located at `where`."""

    def __init__(self, message: str, where: object = None) -> None:
        self.message = message
        self.where = where
        super().__init__(message if where is None else f"{where}\n  {message}")


class RunError(RuntimeError):
    """A failure while a valid spec was running."""


def suggest_name(name: object, known_names: Iterable[object]) -> str:
    """Return the hint for an unknown `name`: the closest of `known_names`, or else all of them."""
    names = sorted(map(str, known_names))
    if closest := difflib.get_close_matches(str(name), names, n=1):
        return f"did you mean '{closest[0]}'?"
    return f"the choices are {', '.join(names)}" if names else "there are none"


def describe_exception(error: BaseException) -> str:
    """Return the message of an exception from user or library code, with its class unless that is `ValueError`."""
    # attrs validators pass the field and the value as further arguments.
    has_extra_arguments = len(error.args) > 1 and isinstance(error.args[0], str)
    message = error.args[0] if has_extra_arguments else str(error)
    return message if isinstance(error, ValueError) else f"{type(error).__name__}: {message}"
