"""The installed command and the package, beside a user's files of the same names."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

COMMAND = "import sys, skillwire; sys.exit(skillwire.main())"


def run_python(program, *arguments):
    """The working directory comes before the checkout in `sys.path`."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-c", program, *arguments], env=environment, capture_output=True, text=True)


def test_command_ignores_user_runner_and_plot_directory(write):
    write("runner.py", "raise SystemExit(5)")
    write("graphs/plot.svg", "")
    process = run_python(COMMAND, "--help")
    assert process.returncode == 0
    assert "Reinforcement learning from specs" in process.stdout


@pytest.mark.parametrize("package", ["graphs", "components"])
def test_command_names_package_that_hides_it(package, write):
    path = write(f"{package}/__init__.py", "")
    process = run_python(COMMAND, "--help")
    assert process.returncode == 2
    assert f"{path} hides Skillwire's package '{package}'" in process.stderr


def test_import_names_package_that_hides_components(write):
    path = write("components/__init__.py", "")
    assert f"{path} hides Skillwire's package 'components'" in run_python("import graphs; graphs.train").stderr
