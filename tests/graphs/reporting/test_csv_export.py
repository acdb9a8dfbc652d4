"""The CSV file of a joint report."""

import csv

import pytest

from graphs.reporting.html_report import write_report
from tests.graphs.reporting.fake_runs import FORMULA, create_sweep_directory


@pytest.fixture
def rows():
    csv_path = write_report([create_sweep_directory()]).with_suffix(".csv")
    return list(csv.DictReader(csv_path.read_text("utf-8-sig").splitlines()))


def test_csv_has_one_row_per_run(rows):
    expected_columns = "run spec params.gamma seed status steps updates seconds eval/return_mean"
    assert list(rows[0]) == expected_columns.split()
    assert len(rows) == 13
    assert rows[-1]["eval/return_mean"] == "-900"


def test_csv_escapes_formulas_but_not_numbers(rows):
    assert {row["run"] for row in rows if row["seed"] == "1"} == {"-1", "'+1", "'@1"}
    assert {row["params.gamma"] for row in rows} == {"0.5", "0.25", f"'{FORMULA}"}
