"""Env arguments that name a file beside the spec. `load_spec` creates no env, so the arguments can be arbitrary."""

import pytest

from graphs import SpecError
from graphs.spec.loader import load_spec
from graphs.spec.yaml_io import dump_yaml


@pytest.fixture
def data_path(write):
    """The absolute path of `project/data.txt`."""
    return str(write("project/data.txt", "").resolve())


@pytest.fixture
def load_project_spec(write):
    """Loads a spec, with the sections in `text`, from the directory `project`."""
    return lambda text, *overrides: load_spec(write("project/a.yaml", f"extends: sac_pendulum.yaml\n{text}"), overrides)


@pytest.mark.parametrize("argument", ["xml_file", "terrain_file"])
@pytest.mark.parametrize("section", ["kwargs", "eval_kwargs"])
def test_file_argument_becomes_absolute(load_project_spec, data_path, section, argument):
    spec = load_project_spec(f"env: {{{section}: {{{argument}: data.txt}}}}")
    assert getattr(spec.env, section)[argument] == data_path


def test_file_argument_of_wrapper_becomes_absolute(load_project_spec, data_path):
    spec = load_project_spec("env: {wrappers: [{type: Terrain, map_file: data.txt}]}")
    assert spec.env.wrappers[0]["map_file"] == data_path


def test_file_argument_of_phase_becomes_absolute(load_project_spec, data_path):
    spec = load_project_spec("phases: {only: {env: {kwargs: {xml_file: data.txt}}}}")
    assert spec.phases[0].env.kwargs["xml_file"] == data_path


def test_file_argument_in_param_stays_absolute_in_resolved_spec(load_project_spec, data_path, write):
    spec = load_project_spec("params: {model: data.txt}\nenv: {kwargs: {xml_file: $model}}")
    resolved_spec = load_spec(write("elsewhere/spec.yaml", dump_yaml(spec.tree)))
    assert resolved_spec.env.kwargs["xml_file"] == data_path


def test_file_argument_in_override_is_relative_to_working_directory(load_project_spec, data_path):
    spec = load_project_spec("", "env.kwargs.xml_file=project/data.txt")
    assert spec.env.kwargs["xml_file"] == data_path


@pytest.mark.usefixtures("data_path")
def test_other_arguments_are_unchanged(load_project_spec):
    spec = load_project_spec(
        "env: {kwargs: {xml_file: data.txt, label: data.txt, log_file: new.txt, directory_file: ., has_file: true}}"
    )
    del spec.env.kwargs["xml_file"]
    assert spec.env.kwargs == {"label": "data.txt", "log_file": "new.txt", "directory_file": ".", "has_file": True}


def test_recursive_param_in_env_is_rejected(load_project_spec):
    with pytest.raises(SpecError, match="this param contains itself"):
        load_project_spec("params: {nested: {inner: $nested}}\nenv: {kwargs: $nested}")
