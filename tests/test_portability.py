import json
import os
import subprocess
import sys
from pathlib import Path

from graphs.checkpoints.layout import list_checkpoints
from tests.helpers import ROOT, read_metrics

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def test_commands_work_without_posix_names_or_compiler(write):
    write("mine.py", "# The φ in this file, and in the spec, is not in the default encoding.")
    write("spec.yaml", """
        # φ
        extends: sac_pendulum.yaml
        imports: [mine.py]
        params: {hidden: [16], batch_size: 16, warmup_steps: 20}
        run: {steps: 30, checkpoint_every: 10, keep_checkpoints: 1, eval_every: 0, eval_episodes: 1}
        """)  # fmt: skip
    commands = [
        ["train", "spec.yaml", "--out", "run"],
        ["resume", "run", "--steps", "40"],
        ["eval", "run", "--episodes", "1", "--json"],
        ["report", "run", "--out", "joint.html"],
        ["components", "--markdown"],
    ]
    variables = {"PYTHONPATH": str(ROOT), "CXX": "missing-compiler", "XDG_STATE_HOME": str(Path.cwd())}
    result = subprocess.run(
        [sys.executable, "-m", "tests.windows_restrictions", json.dumps(commands)],
        env=os.environ | ASCII_LOCALE | variables,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    summary = json.loads(Path("run/summary.json").read_text(encoding="utf-8"))
    assert summary["status"] == "finished"
    assert not summary["engine"]["compiled"]
    (warning,) = summary["warnings"]
    assert "this run is eager" in warning
    assert read_metrics("run")[-1]["step"] == 40
    assert summary["updates"] > 0
    assert 10 not in list_checkpoints(Path("run"))
    assert '"return_mean"' in result.stdout
    assert "φ" in result.stdout
    assert "Skillwire" in Path("joint.html").read_text(encoding="utf-8")
