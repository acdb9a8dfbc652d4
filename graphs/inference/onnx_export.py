"""The `export` command: a policy as one ONNX file, traced from the same events that act in training."""

import contextlib
import functools
import importlib.util
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from graphs.assembly.graph import Graph, Mode
from graphs.errors import RunError, SpecError, describe_exception, suggest_name
from graphs.inference.normalized_policy import NormalizedPolicy, add_observation_normalizer
from graphs.inference.policy import open_run
from graphs.inference.stateless_policy import FlatPolicy, StatelessPolicyStep
from graphs.io import write_file
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import fork_seeded_rng

_EXAMPLE_BATCH_SIZE = 5


def export_policy(
    run: str | os.PathLike[str],
    output_path: Path,
    which: str | int = "latest",
    mode: str | None = None,
    *,
    trust: bool = False,
) -> str:
    """Write the policy of the checkpoint `which` of `run` to `output_path`, and describe its inputs and outputs.

    The default `mode` is the first of the checkpoint's phase that has inputs, or else the phase's own events.
    """
    if output_path.suffix.lower() != ".onnx" or not output_path.parent.is_dir():
        raise SpecError("use a path that ends in .onnx, in a directory that exists", f"--out {output_path}")
    if not importlib.util.find_spec("onnxscript"):
        raise SpecError(
            "export needs the extra 'onnx'; in a clone run pip install \".[onnx]\", or anywhere pip install onnxscript"
        )
    from graphs.inference import onnx_model

    graph, checkpoint = open_run(run, which, trust, needs_env=False)
    with fork_seeded_rng(0), disable_distribution_validation(), torch.no_grad():
        policy_step = StatelessPolicyStep(graph, _select_export_mode(graph, checkpoint.phase, mode), checkpoint.step)
        policy_step.require_traceable()
        policy = add_observation_normalizer(FlatPolicy(policy_step), graph, checkpoint, policy_step.mode.phase)
        try:
            model = _convert_to_onnx(policy)
        except Exception as error:
            reason = describe_exception(error.__cause__ or error).strip().splitlines()[0]
            raise SpecError(f"this policy cannot be converted to ONNX: {reason}", Path(run)) from error
    onnx_model.remove_debug_metadata(model)
    try:
        write_file(output_path, model.SerializeToString())
    except OSError as error:
        raise RunError(f"cannot write the policy {output_path}: {error}") from error
    return onnx_model.describe_signature(model)


def _select_export_mode(graph: Graph, phase: str, mode_name: str | None) -> Mode:
    if mode_name is not None:
        if mode_name not in graph.modes:
            raise SpecError(f"this policy has no mode '{mode_name}'; {suggest_name(mode_name, graph.modes)}", "--mode")
        return graph.modes[mode_name]
    for mode in graph.modes.values():
        if mode.inputs and mode.phase == phase:
            return mode
    return Mode(graph.phases[phase], {}, {}, phase)


def _convert_to_onnx(policy: FlatPolicy | NormalizedPolicy) -> Any:
    """Return the ONNX model, for any batch size. If a component makes that static, as `len` does, it is a loop."""
    from graphs.inference import onnx_model

    examples = policy.make_example_inputs(_EXAMPLE_BATCH_SIZE)
    batch_dimension = torch.export.Dim(onnx_model.BATCH_DIMENSION)
    dynamic_shapes = (tuple({0: batch_dimension} for _ in examples),)
    export = functools.partial(
        torch.onnx.export, policy.eval(), input_names=list(examples), output_names=policy.output_names, verbose=False
    )
    with _suppress_warnings():
        program: Any = export(tuple(examples.values()), dynamic_shapes=dynamic_shapes)
        has_static_batch_size = program.model.graph.inputs[0].shape[0] == _EXAMPLE_BATCH_SIZE
        if not has_static_batch_size:
            return program.model_proto
        program = export(tuple(policy.make_example_inputs(1).values()))
    model = program.model_proto
    model.graph.CopyFrom(onnx_model.map_over_batch(model.graph))
    return model


@contextlib.contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Silence the exporter's warnings and log messages, which concern optional packages and its own internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
