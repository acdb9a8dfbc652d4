"""The command line. Each command imports what it needs, so that `--help` does not import torch."""

import argparse
import contextlib
import io
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import graphs
from graphs.errors import RunError, SpecError
from graphs.reporting.output_files import require_replaceable

if TYPE_CHECKING:
    from graphs.spec.loader import Spec
    from graphs.validation.validate import ValidatedSpec

_EXIT_RUN_FAILED = 1
_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130
_DEFAULT_EVAL_EPISODES = 100
_INPUT_NAMES = ("skill", "goal")
"""The inputs of a mode that `eval` takes as options."""

type _Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A redirected stream has the locale's encoding, such as cp1252.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    parser, command_names = _build_parser()
    arguments = parser.parse_args(_normalize_argv(sys.argv[1:] if argv is None else argv, command_names))
    try:
        arguments.handler(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Redirecting stdout prevents a second error when it is flushed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SpecError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _EXIT_RUN_FAILED if isinstance(error, RunError) else _EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    return 0


def _normalize_argv(argv: Sequence[str], command_names: Sequence[str]) -> list[str]:
    """Insert the default command, and join `--goal -10,10` with `=`, since argparse would parse it as two options."""
    input_options = [f"--{name}" for name in _INPUT_NAMES]
    normalized: list[str] = []
    for argument in argv:
        if normalized and normalized[-1] in input_options:
            normalized[-1] += f"={argument}"
        else:
            normalized.append(argument)
    if normalized and normalized[0] not in (*command_names, "-h", "--help"):
        normalized.insert(0, "train")
    return normalized


def _run_train(arguments: argparse.Namespace) -> None:
    spec = _load_spec(arguments, _add_run_overrides(arguments.set, steps=arguments.steps, seed=arguments.seed))
    graphs.train(spec, out=arguments.out, eager=arguments.eager)


def _run_resume(arguments: argparse.Namespace) -> None:
    graphs.resume(arguments.run, arguments.steps, eager=arguments.eager, trust=arguments.trust)


def _run_check(arguments: argparse.Namespace) -> None:
    validated = _validate_spec(arguments)
    from graphs.training.train import check_device

    check_device(validated)
    graph = validated.dry_run_graph
    for warning in graph.list_warnings():
        print(f"warning: {warning}", file=sys.stderr)
    parameter_count = sum(tensor.numel() for tensor in graph.tensors.values() if tensor.requires_grad)
    counts = f"{len(graph.components)} components, {len(graph.events)} events, {parameter_count:,} parameters"
    print(f"{arguments.spec} is valid: {counts}")


def _run_graph(arguments: argparse.Namespace) -> None:
    if arguments.out and arguments.out.suffix != ".svg":
        raise SpecError("the output format is SVG, so the file name must end in .svg", f"--out {arguments.out}")
    if arguments.out:
        require_replaceable(arguments.out)
    validated = _validate_spec(arguments)
    from graphs.reporting import graph_visualization

    wiring = graph_visualization.describe_wiring(validated)
    if arguments.out:
        arguments.out.write_text(graph_visualization.to_svg(wiring), encoding="utf-8")
        print(arguments.out)
    else:
        print(graph_visualization.to_text(wiring))


def _run_components(arguments: argparse.Namespace) -> None:
    from graphs.reporting import component_reference

    if arguments.name:
        print(component_reference.describe_component(arguments.name))
    elif arguments.markdown:
        print(component_reference.render_reference())
    else:
        print(component_reference.list_components())


def _run_schema(_arguments: argparse.Namespace) -> None:
    from graphs.reporting.json_schema import build_spec_schema

    print(json.dumps(build_spec_schema()))


def _run_eval(arguments: argparse.Namespace) -> None:
    from components.envs.adapters.rendering import select_renderer
    from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
    from graphs.spec.overrides import parse_input_option
    from graphs.training.run_directory import record_eval_versions

    if arguments.video:
        select_renderer()
    inputs = {name: parse_input_option(name, text) for name in _INPUT_NAMES if (text := vars(arguments)[name])}
    trace_stream = sys.stderr if arguments.json else sys.stdout
    is_visualizing = arguments.trace or arguments.video or arguments.watch
    episode_count = arguments.episodes or (1 if is_visualizing else _DEFAULT_EVAL_EPISODES)
    # Anything that an env prints would corrupt the JSON on stdout.
    with contextlib.redirect_stdout(sys.stderr):
        evaluator = CheckpointEvaluator(
            arguments.run,
            arguments.checkpoint,
            inputs,
            seed=arguments.seed,
            stochastic=arguments.stochastic,
            trust=arguments.trust,
        )
        if warning := record_eval_versions(evaluator.checkpoint.directory, evaluator.checkpoint.step):
            print(f"warning: {warning}", file=sys.stderr)
        if arguments.trace:
            print(*evaluator.trace_episode(), sep="\n", file=trace_stream)
        if arguments.video:
            evaluator.record_video(arguments.video)
        if arguments.watch:
            evaluator.render_in_window(episode_count)
        metrics = evaluator.compute_metrics(episode_count)
    print(json.dumps(metrics) if arguments.json else _format_metrics(metrics))


def _run_export(arguments: argparse.Namespace) -> None:
    from graphs.inference.onnx_export import export_policy

    print(export_policy(arguments.run, arguments.out, arguments.checkpoint, arguments.mode, trust=arguments.trust))


def _run_sweep(arguments: argparse.Namespace) -> None:
    result = graphs.sweep(
        arguments.specs,
        arguments.seeds,
        arguments.grid,
        _add_run_overrides(arguments.set, steps=arguments.steps),
        arguments.out,
        address=arguments.address,
        eager=arguments.eager,
    )
    print(result.report)


def _run_report(arguments: argparse.Namespace) -> None:
    from graphs.reporting.html_report import write_report

    print(write_report(arguments.runs, arguments.out))


def _add_run_overrides(overrides: list[str], **run_settings: str | None) -> list[str]:
    """Return `overrides` with `run.NAME=VALUE` appended for each of `run_settings` that is not None."""
    return [*overrides, *(f"run.{name}={value}" for name, value in run_settings.items() if value is not None)]


def _load_spec(arguments: argparse.Namespace, overrides: list[str]) -> Spec:
    """Call this before torch is imported, so that a malformed spec is rejected immediately."""
    from graphs.spec.loader import load_spec

    spec = load_spec(arguments.spec, overrides)
    if arguments.load is None:
        return spec
    entries = spec.tree.get_section("components")
    names = [name for name, entry in entries.items() if isinstance(entry.value, dict)]
    load = json.dumps({"run": arguments.load, "checkpoint": None, "component": None}, ensure_ascii=False)
    return load_spec(arguments.spec, [*overrides, *(f"components.{name}.load={load}" for name in names)])


def _validate_spec(arguments: argparse.Namespace) -> ValidatedSpec:
    spec = _load_spec(arguments, arguments.set)
    from graphs.training.train import check_spec

    return check_spec(spec)


def _format_metrics(metrics: Mapping[str, Any]) -> str:
    from graphs.metrics import flatten_metrics

    lines = []
    for name, value in flatten_metrics(metrics).items():
        decimal_count = 0 if float(value).is_integer() else 3
        lines.append(f"{name:25} {value:,.{decimal_count}f}")
    return "\n".join(lines)


def _build_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """Return the argument parser, and the names of its commands."""
    parser = argparse.ArgumentParser(
        description="Reinforcement learning from specs. The default command is train.",
        epilog="For example: %(prog)s dads_ant --seed 1. Each command has its own --help.",
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _add_training_commands(commands)
    _add_spec_commands(commands)
    _add_run_commands(commands)
    return parser, list(commands.choices)


def _add_training_commands(commands: _Subparsers) -> None:
    eager_help = "do not compile, so that breakpoints work"

    train = commands.add_parser("train", help="train a spec (the default)")
    train.set_defaults(handler=_run_train)
    _add_spec_arguments(train)
    train.add_argument("--steps", metavar="N", help="set run.steps")
    train.add_argument("--seed", metavar="N", help="set run.seed")
    train.add_argument("--out", metavar="DIR", help="the run directory (default: a new one under runs/)")
    train.add_argument("--eager", action="store_true", help=eager_help)

    resume = commands.add_parser("resume", help="resume a run from its latest checkpoint")
    resume.set_defaults(handler=_run_resume)
    _add_run_arguments(resume)
    resume.add_argument(
        "--steps", type=_make_integer_parser(1), metavar="N", help="the new total of steps; schedules are not rescaled"
    )
    resume.add_argument("--eager", action="store_true", help=eager_help)

    sweep = commands.add_parser("sweep", help="train every combination of specs, grid values and seeds, on Ray")
    sweep.set_defaults(handler=_run_sweep)
    sweep.add_argument("specs", nargs="+", metavar="SPEC", help="YAML or JSON files, or names of shipped specs")
    _add_set_argument(sweep)
    sweep.add_argument("--seeds", type=_make_integer_parser(1), required=True, metavar="N", help="use seeds 0 to N - 1")
    sweep.add_argument(
        "--grid", action="append", default=[], metavar="KEY=A,B", help="add a grid axis, such as params.lr=1e-3,3e-4"
    )
    sweep.add_argument("--steps", metavar="N", help="set run.steps")
    sweep.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster (default: a private one on this machine)")
    sweep.add_argument(
        "--out", metavar="DIR", help="the sweep directory, whose finished runs are skipped (default: runs/sweep-NAME)"
    )
    sweep.add_argument("--eager", action="store_true", help="do not compile, which is faster for very short runs")


def _add_spec_commands(commands: _Subparsers) -> None:
    check = commands.add_parser("check", help="validate and dry-run a spec")
    check.set_defaults(handler=_run_check)
    _add_spec_arguments(check)

    graph = commands.add_parser("graph", help="show a spec's dataflow graph")
    graph.set_defaults(handler=_run_graph)
    _add_spec_arguments(graph)
    graph.add_argument("--out", type=Path, metavar="FILE.svg", help="write an SVG image instead of printing text")

    components = commands.add_parser("components", help="list the built-in components, or describe one")
    components.set_defaults(handler=_run_components)
    selection = components.add_mutually_exclusive_group()
    selection.add_argument("name", nargs="?", metavar="NAME", help="the component to describe")
    selection.add_argument("--markdown", action="store_true", help="print the complete reference as Markdown")

    schema = commands.add_parser("schema", help="print the JSON Schema of specs, for editors")
    schema.set_defaults(handler=_run_schema)


def _add_run_commands(commands: _Subparsers) -> None:
    evaluate = commands.add_parser("eval", help="evaluate a run on new episodes")
    evaluate.set_defaults(handler=_run_eval)
    _add_checkpoint_arguments(evaluate)
    evaluate.add_argument(
        "--episodes",
        type=_make_integer_parser(1),
        metavar="N",
        help=f"the number of episodes (default: {_DEFAULT_EVAL_EPISODES}, or 1 with --video, --watch or --trace)",
    )
    evaluate.add_argument("--json", action="store_true", help="print the metrics as one JSON object")
    evaluate.add_argument("--skill", metavar="Z", help="condition the policy on this skill, such as 0.5,-1")
    evaluate.add_argument("--goal", metavar="G", help="plan to this goal, such as 10,-10")
    evaluate.add_argument("--stochastic", action="store_true", help="explore as in training")
    evaluate.add_argument(
        "--video", type=Path, metavar="FILE", help="record an episode, or a grid of skills, as MP4 or GIF"
    )
    evaluate.add_argument("--watch", action="store_true", help="render the episodes in a window")
    evaluate.add_argument("--trace", action="store_true", help="print every step of one episode")
    evaluate.add_argument(
        "--seed", type=_make_integer_parser(0), default=0, metavar="N", help="the seed of the episodes (default: 0)"
    )

    export = commands.add_parser("export", help="export a run's policy as ONNX")
    export.set_defaults(handler=_run_export)
    _add_checkpoint_arguments(export)
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx", help="the output file")
    export.add_argument(
        "--mode", metavar="NAME", help="a mode of the spec, such as plan (default: the first that has inputs)"
    )

    report = commands.add_parser("report", help="write an HTML report on one or more runs")
    report.set_defaults(handler=_run_report)
    report.add_argument("runs", nargs="+", metavar="RUN", help="run directories or sweep directories")
    report.add_argument("--out", metavar="FILE.html", help="the output file (default: report.html)")


def _add_set_argument(parser: argparse.ArgumentParser) -> None:
    help_text = "override a value of the spec, such as params.hidden=[64,64]"
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=help_text)


def _add_spec_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a YAML or JSON file, or the name of a shipped spec")
    _add_set_argument(parser)
    parser.add_argument("--load", metavar="RUN", help="start from all of the weights and statistics of an earlier run")


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--trust", action="store_true", help="execute the code that another person's run imports")


def _add_checkpoint_arguments(parser: argparse.ArgumentParser) -> None:
    _add_run_arguments(parser)
    help_text = "the checkpoint to load (default: latest)"
    parser.add_argument("--checkpoint", default="latest", metavar="best|latest|STEP", help=help_text)


def _make_integer_parser(minimum: int) -> Callable[[str], int]:
    """Return an argparse `type` for an integer of at least `minimum`, which also accepts forms such as `1e6`."""

    def parse_integer(text: str) -> int:
        with contextlib.suppress(ValueError):
            value = float(text)
            if value.is_integer() and value >= minimum:
                return int(value)
        raise argparse.ArgumentTypeError(f"must be an integer of at least {minimum}, not {text}")

    return parse_integer
