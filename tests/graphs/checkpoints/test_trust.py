import json
import shutil
from pathlib import Path

import pytest

import graphs
from graphs.checkpoints.reader import Checkpoint
from tests.graphs.specs import make_components, make_counter_spec


@pytest.fixture
def user_code_run(write):
    write("project/amounts.py", "AMOUNT = 0.25")
    write("project/mine.py", """
        import attrs
        from amounts import AMOUNT

        @attrs.define
        class Shift:
            def __call__(self, obs):
                return obs + AMOUNT
        """)  # fmt: skip
    spec = make_counter_spec(
        ["action = shift(obs)", "return action"], imports=["mine.py"], components=make_components(shift="Shift")
    )
    return graphs.train(write("project/spec.json", json.dumps(spec)), eager=True, quiet=True)


def test_run_contains_user_files(user_code_run):
    shutil.rmtree("project")
    moved = shutil.move(user_code_run.folder, "moved")
    assert graphs.load_policy(moved)([0.0]) == 0.25
    assert graphs.load_policy(graphs.train("moved/spec.yaml", eager=True, quiet=True))([0.0]) == 0.25


def test_trust_ignores_finder_metadata(user_code_run):
    for index, directory in enumerate([user_code_run.folder, Checkpoint.find(user_code_run).directory]):
        (directory / ".DS_Store").write_text(str(index))
        (directory / "code" / ".DS_Store").write_text(str(index))
    assert graphs.resume(user_code_run, 20, quiet=True).summary["steps"] == 20


def test_load_policy_executes_edited_code_only_with_trust(user_code_run):
    code_path = Checkpoint.find(user_code_run).directory / "code" / "amounts.py"
    code_path.write_text("import pathlib\npathlib.Path('executed').touch()\nAMOUNT = 0.5")
    with pytest.raises(graphs.SpecError, match="--trust"):
        graphs.load_policy(user_code_run)
    assert not Path("executed").exists()
    assert graphs.load_policy(user_code_run, trust=True)([0.0]) == 0.5


def test_resume_executes_code_of_other_user_only_with_trust(write, monkeypatch):
    write("mine.py", "import pathlib\npathlib.Path('executed').touch()")
    run = graphs.train(make_counter_spec(imports=["mine.py"]), eager=True, quiet=True)
    Path("executed").unlink()
    monkeypatch.setattr("platformdirs.user_state_path", lambda _: Path("other user"))
    with pytest.raises(graphs.SpecError, match="--trust"):
        graphs.resume(run, 20)
    assert not Path("executed").exists()
    assert graphs.resume(run, 20, trust=True, quiet=True).summary["steps"] == 20
