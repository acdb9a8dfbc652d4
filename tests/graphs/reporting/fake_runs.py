"""Run directories with chosen results, made by editing copies of one short run."""

import json
import re
import shutil
from pathlib import Path

from tests.helpers import train

FORMULA = '=HYPERLINK("x")</td><img src=x>'
"""A param value that a spreadsheet would execute, and that is also HTML markup."""


def copy_run(template, name, gamma, evaluation, seed=0, status="finished"):
    """Copy the run `template` to `sweep/name`, with another `params.gamma`, final `evaluation`, `seed` and `status`."""
    run_directory = Path(shutil.copytree(template, f"sweep/{name}"))
    summary_path = run_directory / "summary.json"
    summary = json.loads(summary_path.read_text()) | {"seed": seed, "evaluation": evaluation, "status": status}
    summary_path.write_text(json.dumps(summary))
    spec_path = run_directory / "spec.yaml"
    spec_text = re.sub(r"(?m)^  gamma: .*", f"  gamma: {gamma}", spec_path.read_text())
    spec_path.write_text(spec_text.replace("seed: 0", f"seed: {seed}"))


def create_sweep_directory():
    """Create `sweep`: three configurations with four finished seeds each, and a fifth, failed seed of the last."""
    template = train(run__eval_episodes=1, run__seed=0).folder
    # Each prefix of a run's name also starts a spreadsheet formula.
    configs = [("-", "0.5", [1, 2, 4, 90]), ("+", "0.25", [10, 20, 30, 40]), ("@", FORMULA, [-5] * 4)]
    for prefix, gamma, returns in configs:
        for seed, return_mean in enumerate(returns):
            copy_run(template, f"{prefix}{seed}", gamma, {"return_mean": return_mean}, seed)
    copy_run(template, "@4", FORMULA, {"return_mean": -900}, seed=4, status="failed")
    return Path("sweep")
