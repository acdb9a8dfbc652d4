"""The content of the HTML report, and its behavior in a browser."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import graphs
from graphs.reporting.html_report import write_report
from tests.graphs.reporting.fake_runs import FORMULA, create_sweep_directory
from tests.graphs.specs import make_counter_spec, make_event
from tests.helpers import train

CHROMIUM_COMMAND = [
    *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"),
    *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile"),
]
# Clicks a column header twice, and writes the table after each click, and the size of each image, to the title.
DRIVER_PAGE = """<iframe src="sweep/report.html" onload="
    const page = this.contentDocument;
    const header = [...page.querySelectorAll('th button')].find(button => button.textContent === 'return_mean');
    const clickAndReadTable = () => {
      header.click();
      const rows = [...page.querySelectorAll('.sortable tbody tr')];
      return rows.map(row => [...row.cells].slice(1, 4).map(cell => cell.innerText));
    };
    document.title = JSON.stringify({
      firstClick: clickAndReadTable(),
      secondClick: clickAndReadTable(),
      images: [...page.images].map(image => [image.alt, image.naturalWidth]),
    });
"></iframe>"""


def test_report_is_self_contained_and_escapes_user_strings():
    markup = "<script>alert('$x^{')</script>"
    spec = make_counter_spec(events={markup: make_event("step", "log(height=next_obs)")})
    run_directories = [graphs.train(spec, out=out, eager=True, quiet=True).folder for out in ("a", "<i>b")]
    page = write_report(run_directories).read_text()
    assert page.count("<script") == 1  # The script that sorts the table.
    assert "<i>" not in page
    assert page.count("&lt;script&gt;alert") >= 4
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}


def test_skill_report_has_figures_curves_wiring_and_spec():
    run = train("dads_point", env__max_episode_steps=4, run__eval_episodes=1, params__train_every=20)
    page = (run.folder / "report.html").read_text()
    assert "Where each skill leads" in page
    assert "paths to its goals" in page
    assert "model_loss" in page
    assert "learner.actor.sample" in page
    assert "type: MPPIPlanner" in page


def test_report_charts_best_metric_first():
    run = train("dads_point", env__max_episode_steps=4, run__eval_episodes=1, run__best_metric="skills/cells")
    page = (run.folder / "report.html").read_text()
    assert re.findall(r'alt="([^"]*), by steps"', page)[0] == "eval/skills/cells"


@pytest.mark.skipif(not shutil.which("chromium"), reason="requires Chromium: apt install chromium")
def test_joint_report_sorts_table_and_renders_charts_in_browser():
    write_report([create_sweep_directory()])
    driver_path = Path("driver.html").resolve()
    driver_path.write_text(DRIVER_PAGE)
    dom = subprocess.check_output([*CHROMIUM_COMMAND, driver_path.as_uri()], text=True, timeout=120)
    result = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    descending_rows = [
        ["4 of 4", "0.25", "25 10 to 40"],
        ["4 of 4", "0.5", "3 1 to 90"],
        ["4 of 5", FORMULA, "-5 -5 to -5"],
    ]
    assert result["firstClick"] == descending_rows
    assert result["secondClick"] == descending_rows[::-1]
    assert {"eval/return_mean, by steps", "eval/return_mean, by seconds"} < {name for name, _ in result["images"]}
    assert [name for name, width in result["images"] if width <= 0] == []
