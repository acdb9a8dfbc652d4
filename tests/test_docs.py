"""The manual's examples run, its links resolve, and the generated reference and schema are up to date."""

import importlib
import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import graphs
import runner
from graphs.reporting.component_reference import render_reference
from graphs.reporting.json_schema import build_spec_schema
from tests.helpers import ROOT, SHIPPED_SPECS, train

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_code_blocks(page_name, *languages):
    """Return the code blocks of docs/`page_name` that are in one of `languages`."""
    blocks = CODE_BLOCK_PATTERN.findall((ROOT / "docs" / page_name).read_text())
    return [code for language, code in blocks if language in languages]


def list_guide_commands():
    return [line for block in read_code_blocks("guide.md", "sh") for line in block.splitlines()]


def write_page_files(page_name):
    """Write each of a page's files, whose first line is a comment with its name, to the working directory."""
    for code in read_code_blocks(page_name, "yaml", "python"):
        file_name = code.partition("\n")[0].removeprefix("# ")
        Path(file_name).write_text(code)


def run_test_module(module_name):
    module = importlib.import_module(module_name)
    test_functions = [function for name, function in vars(module).items() if name.startswith("test_")]
    assert test_functions
    for test_function in test_functions:
        test_function()


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    prose = CODE_BLOCK_PATTERN.sub("", page.read_text())
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("command", list_guide_commands())
def test_guide_command_succeeds(command, monkeypatch):
    write_page_files("guide.md")
    program, *argv = shlex.split(command)
    if program == "pytest":
        monkeypatch.syspath_prepend(Path.cwd())
        run_test_module(Path(argv[0]).stem)
    elif argv[0] == "check":
        assert runner.main(argv) == 0
    else:
        short_run_flags = ["--steps", "1020", "--set", "run.eval_episodes=0", "--eager", "--out", "run"]
        assert runner.main([*argv, *short_run_flags]) == 0
        assert json.loads(Path("run/summary.json").read_text())["updates"] == 20


@pytest.mark.parametrize("page_name", ["components.md", "runs.md"])
def test_python_example_produces_action(page_name, monkeypatch):
    monkeypatch.setattr("graphs.backends.selection.find_compiler", lambda: None)
    (example,) = read_code_blocks(page_name, "python")
    namespace = {}
    exec(example, namespace)
    assert namespace["action"].shape[-1] == 2


def test_simulator_example_learns_and_resumes(capsys):
    write_page_files("vector_envs.md")
    overrides = {"params.hidden": [16], "params.batch_size": 64, "params.lr": 0.01, "run.eval_every": 0}
    run = graphs.resume(graphs.train("carts.yaml", overrides | {"run.steps": 1600}, eager=True, quiet=True), 6400)
    assert "restore" not in capsys.readouterr().err
    assert run.summary["evaluation"]["return_mean"] > -3  # Standing still earns -10.


def test_first_spec_example_trains():
    Path("first.yaml").write_text(read_code_blocks("specs.md", "yaml")[0])
    run = graphs.train("first.yaml", {"run.steps": 1010, "run.eval_episodes": 0}, eager=True, quiet=True)
    assert run.summary["updates"] == 10


@pytest.mark.parametrize("spec_text", read_code_blocks("robots.md", "yaml"), ids=["mujoco_file", "gymnasium_env"])
def test_robot_spec_example_is_valid(spec_text):
    shutil.copy(ROOT / "specs/robots/tripod.xml", "my_robot.xml")
    Path("example.yaml").write_text(spec_text)
    assert runner.main(["check", "example.yaml"]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text()):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), link
        if anchor:
            assert anchor in list_anchors(target), link


def test_results_table_names_only_shipped_specs():
    spec_names = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/results.md").read_text(), re.MULTILINE)
    assert spec_names
    assert set(spec_names) <= set(SHIPPED_SPECS)


def test_reference_is_up_to_date():
    hint = "run: python runner.py components --markdown > docs/reference.md"
    assert (ROOT / "docs/reference.md").read_text() == render_reference() + "\n", hint


def test_schema_accepts_shipped_and_resolved_specs():
    schema = build_spec_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    resolved_spec_path = train().folder / "spec.yaml"
    for path in [*ROOT.glob("specs/**/*.yaml"), resolved_spec_path]:
        errors = validator.iter_errors(YAML(typ="safe").load(path))
        assert [error.message for error in errors] == [], path.name


@pytest.mark.parametrize(
    "spec_text",
    [
        "evnts: {}",
        "run: {steps: many}",
        "components: {a: {type: Adam, rl: 1}}",
        "events: {a: {at: sometimes}}",
        "components: {a: {type: MLP, activation: swish}}",
        "params: {lr: {type: LinearSchedule, stop: 1}}",
    ],
)
def test_schema_rejects_invalid_spec(spec_text):
    validator = jsonschema.Draft7Validator(build_spec_schema())
    assert not validator.is_valid(YAML(typ="safe").load(spec_text))
