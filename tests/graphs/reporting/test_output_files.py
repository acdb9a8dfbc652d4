"""A report or a diagram replaces only an earlier one."""

import shutil
from pathlib import Path

import pytest

import graphs
from graphs.cli import main
from graphs.reporting.graph_visualization import to_svg
from graphs.reporting.html_report import write_report
from graphs.reporting.output_files import require_replaceable
from tests.helpers import ROOT


@pytest.fixture
def runs(monkeypatch):
    monkeypatch.setattr("graphs.reporting.html_report._render_curves", lambda *_: {})
    return [shutil.copytree(ROOT / "tests/stored/format-2/ppo_cartpole", name) for name in ("a", "b")]


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("out", "expected"),
    [
        ("results.html", r"results.csv\n.*not an earlier output"),
        ("index.html", r"index.html\n.*not an earlier output"),
        ("results.csv", "must end in .html"),
        ("a/metrics.jsonl", "must end in .html"),
        ("a/report.html", "the report of the run"),
    ],
)
def test_report_keeps_files_that_it_did_not_write(runs, write, out, expected):
    write("results.csv", "run,spec,score\n")
    write("index.html", "<!doctype html><title>Notes</title>")
    expected_files = read_all_files()
    with pytest.raises(graphs.SpecError, match=expected):
        write_report(runs, out)
    assert read_all_files() == expected_files


def test_report_replaces_its_earlier_output(runs):
    write_report(runs, "results.html")
    write_report([*runs, shutil.copytree("a", "c")], "results.html")
    assert "<h1>3 runs</h1>" in Path("results.html").read_text()
    assert len(Path("results.csv").read_text().splitlines()) == 4


def test_sweep_rejects_foreign_csv_before_training(write):
    write("out/report.csv", "my results\n")
    with pytest.raises(graphs.SpecError, match="report.csv"):
        graphs.sweep(["sac_pendulum"], 2, out="out", eager=True, quiet=True)
    assert list(Path("out").iterdir()) == [Path("out/report.csv")]


def test_require_replaceable_accepts_only_generated_diagram(write):
    require_replaceable(write("wiring.svg", to_svg([])))
    with pytest.raises(graphs.SpecError, match="not an earlier output"):
        require_replaceable(write("logo.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>'))


def test_graph_command_keeps_foreign_svg(write):
    path = write("logo.svg", "<svg/>")
    assert main(["graph", "sac_pendulum", "--out", "logo.svg"]) == 2
    assert path.read_text() == "<svg/>"
