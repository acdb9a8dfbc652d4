"""Mutation fuzzing of specs: each mutant must validate or raise a located `SpecError`, without a crash or a hang."""

import contextlib
import random
import re
import signal
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from graphs.errors import SourceLocation, SpecError
from graphs.spec.nodes import Node
from graphs.spec.step_parser import parse_flow, parse_step
from graphs.spec.yaml_io import dump_yaml, parse_yaml, read_file
from graphs.training.train import check_spec

TIMEOUT_SECONDS = 20
VALID = "valid"
REJECTED = "rejected"

_SPEC_NAMES = (
    *("sac_pendulum", "td3_pendulum", "dddqn_cartpole", "sac_cartpole", "ppo_cartpole", "sac_blind_pendulum"),
    *("dqn_catch", "her_bit_flip", "hiro_point_maze", "hac_point_maze", "hdqn_key", "hiro_pretrained_point_maze"),
    *("dads_point", "metra_point", "diayn_point_manager"),
)
_REPLACEMENT_VALUES = (
    *("0", "-1", "1", "2.5", "1e6", "1e9", "1e18", "1e400", "1e-320", ".nan", ".inf", "-.inf", "0x1F", "150%", "0%"),
    *("null", "true", "false", "''", "x", "é", "required"),
    *("[]", "{}", "[[]]", "[null]", "[0]", "[1e9]", "[x]", "{a: 1}"),
    *("$", "$$", "$env", "$env.make", "$parent.x", "$phases", "*a", "&a 1", "!!set {a}", "{type: 3}", "{type: Box}"),
    *("{use: 3}", "{use: {}}", "{use: {run: x}}", "{type: Discrete, n: 1e12}", "{type: Box, shape: [1e5, 1e5]}"),
    *("..", "~x"),
)
_SPECIAL_CHARACTERS = ":,[]{}()#$&*!|>'\"%@`\\\t\n -=.?\0\ufeff\u2028é"
_TOKEN_PATTERNS = {
    "value": re.compile(r"(?<=: )(?:\[[^\[\]\n]*\]|\{[^{}\n]*\}|[^,{}\[\]\n#]+)"),
    "identifier": re.compile(r"\$?[A-Za-z_][\w.]*|\d[\w.%-]*"),
}


class _Timeout(BaseException):
    """Not an `Exception`, so that the code under test cannot catch it."""


def mutate(text: str, rng: random.Random) -> str:
    """Return `text` with one random edit to a value, an identifier, a character or a line."""
    (target,) = rng.choices(("value", "identifier", "character", "line"), weights=(4, 3, 1, 2))
    if target == "line":
        return _mutate_line(text, rng)
    tokens = list(_TOKEN_PATTERNS[target].finditer(text)) if target in _TOKEN_PATTERNS else []
    if not tokens:
        return _mutate_character(text, rng)
    token = rng.choice(tokens)
    use_edge_case = target == "value" and rng.random() < 0.7
    replacement = rng.choice(_REPLACEMENT_VALUES) if use_edge_case else rng.choice(tokens)[0]
    return text[: token.start()] + replacement + text[token.end() :]


def try_spec(specs_directory: Path, rng: random.Random) -> tuple[str, str]:
    """Mutate one file of a random spec in `specs_directory`, validate the spec, and restore the file.

    Returns the outcome (see `classify_outcome`) and a description of the mutation.
    """
    spec_path = specs_directory / f"{rng.choice(_SPEC_NAMES)}.yaml"
    path = rng.choice(_list_spec_files(spec_path))
    original = path.read_text()
    mutant = original
    while _strip_comments_and_whitespace(mutant) == _strip_comments_and_whitespace(original) or rng.random() < 0.15:
        mutant = mutate(mutant, rng)
    added_lines = [line for line in mutant.split("\n") if line not in original.split("\n")]
    path.write_text(mutant)
    try:
        return classify_outcome(lambda: check_spec(spec_path)), f"{spec_path.name}, {path.name}: {added_lines}"
    finally:
        path.write_text(original)


def try_parsers(lines: list[str], scratch_directory: Path, rng: random.Random) -> tuple[str, str]:
    """Mutate a random excerpt of `lines`, and parse it either as a step or as a YAML file in `scratch_directory`.

    Returns the outcome (see `classify_outcome`) and the `repr` of the mutant.
    """
    start = rng.randrange(len(lines))
    is_step = rng.random() < 0.5
    text = lines[start].strip("- ") if is_step else "\n".join(lines[start : start + 3])
    for _ in range(rng.randrange(1, 8)):
        text = mutate(text, rng)
    parse = _parse_as_step if is_step else _check_yaml_round_trip
    return classify_outcome(lambda: parse(text, scratch_directory / "fuzzed.yaml")), repr(text)


def classify_outcome(function: Callable[[], object]) -> str:
    """Call `function`, and return `VALID`, `REJECTED` for a located `SpecError`, or a description of the failure."""

    def raise_timeout(*_: object) -> None:
        raise _Timeout

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(TIMEOUT_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            function()
    except SpecError as error:
        if "allocate" in error.message or "MemoryError" in error.message:
            return f"out of memory: {error}"
        return REJECTED if re.search(r"\.yaml:\d", str(error.where)) else f"no line number: {error}"
    except Exception, _Timeout:
        return traceback.format_exc(-4)
    finally:
        signal.alarm(0)
    return VALID


def _mutate_character(text: str, rng: random.Random) -> str:
    """Insert, replace or delete one character."""
    index = rng.randrange(len(text) + 1)
    inserted = rng.choice(("", *_SPECIAL_CHARACTERS))
    deleted_count = rng.randrange(2)
    return text[:index] + inserted + text[index + deleted_count :]


def _mutate_line(text: str, rng: random.Random) -> str:
    """Delete, duplicate, move or reindent one line."""
    lines = text.split("\n")
    index = rng.randrange(len(lines))
    line = lines[index] if rng.random() < 0.3 else lines.pop(index)
    if rng.random() < 0.7:
        new_index = rng.choice((index, rng.randrange(len(lines) + 1)))
        lines.insert(new_index, rng.choice((line, f"  {line}", line[2:])))
    return "\n".join(lines)


def _strip_comments_and_whitespace(text: str) -> str:
    return re.sub(r"#.*|\s", "", text)


def _list_spec_files(spec_path: Path) -> list[Path]:
    """Return `spec_path` and every file that it extends or uses, recursively."""
    paths = [spec_path]
    for name in re.findall(r"[\w./]+\.yaml", re.sub(r"#.*", "", spec_path.read_text())):
        paths += _list_spec_files((spec_path.parent / name).resolve())
    return paths


def _parse_as_step(text: str, path: Path) -> None:
    node = Node(text, SourceLocation(path, 1))
    with contextlib.suppress(SpecError):
        parse_flow(text, node.replace([]))
    parse_step(node)


def _check_yaml_round_trip(text: str, path: Path) -> None:
    path.write_text(text)
    node = read_file(path)
    reparsed = parse_yaml(dump_yaml(node), path)
    # Compared by `repr`, because NaN does not equal itself.
    if repr(reparsed.to_plain()) != repr(node.to_plain()):
        raise AssertionError("the document changed after dump_yaml and parse_yaml")
