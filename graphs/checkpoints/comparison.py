"""Comparing the outcomes of two runs, bit for bit."""

import hashlib
import json
from pathlib import Path

from components.memories import Replay
from components.trees import Tree, list_leaves
from graphs.assembly.graph import Graph
from graphs.checkpoints import graph_state, layout
from graphs.checkpoints.reader import Checkpoint
from graphs.seeding import fork_seeded_rng
from graphs.validation.validate import validate_spec


def restore_graph(run_directory: Path) -> Graph:
    """Return the graph of a run's latest checkpoint, with its memories. This executes the run's code."""
    checkpoint = Checkpoint.find(run_directory)
    validated = validate_spec(checkpoint.load_spec(checkpoint.directory / layout.SPEC_FILE))
    with fork_seeded_rng(0), checkpoint.open_state(layout.TRAINING_STATE) as sections:
        graph = validated.build()
        graph_state.restore_graph(graph, checkpoint, [sections[graph_state.COMPONENTS_SECTION]])
    return graph


def get_run_outcome(run_directory: Path) -> dict[str, object]:
    """Return digests of a run's final weights and replays, and its metrics and summary without their timings.

    Warnings and later versions are left out too, since they describe how the run was stopped and resumed.
    """
    components = restore_graph(run_directory).components.values()
    replays = [component.contents() for component in components if isinstance(component, Replay) and len(component)]
    rows = map(json.loads, (run_directory / "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    summary = json.loads((run_directory / "summary.json").read_text(encoding="utf-8"))
    return {
        "weights": _hash_tensors(dict(sorted(Checkpoint.find(run_directory).read_weights().items()))),
        "replay": _hash_tensors(replays),
        "metrics": [row | {"seconds": None} for row in rows],
        "summary": summary | {"seconds": None, "name": None, "warnings": None, "later_versions": None},
    }


def _hash_tensors(tensors: Tree) -> str:
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in list_leaves(tensors))).hexdigest()
