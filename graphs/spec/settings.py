"""Validated settings for the spec sections with a fixed schema: `env`, `run`, `events`, `phases` and `modes`."""

import re
from collections.abc import Collection
from typing import Any, Literal

import attrs
from attrs.validators import and_, ge, gt, le, optional

from graphs.errors import suggest_name
from graphs.spec.merging import merge_env
from graphs.spec.nodes import Node
from graphs.spec.params import resolve_constant
from graphs.spec.step_parser import Step, parse_steps
from graphs.spec.type_validation import construct, validate_type

MAX_NUM_ENVS = 2**18
MAX_SEPARATE_ENVS = 2**14
"""The limit on `count` unless the env is vectorized: each of those is a Python object, stepped in a Python loop."""
ACTING_TRIGGERS = ("episode_start", "act")
LOOP_TRIGGERS = (*ACTING_TRIGGERS, "step", "episode_end")
BEST_METRIC_PATTERN = r"-?[^\s/+-][^\s/]*(/[^\s/]+)*"
"""An optional minus sign, then the `/`-separated name of a metric. Valid in both Python and JSON Schema."""


@attrs.frozen(kw_only=True)
class EnvSettings:
    """The `env` section: the Gymnasium env to create, how many copies, and where they run."""

    id: str
    kwargs: dict[str, Any] = attrs.field(factory=dict)
    eval_kwargs: dict[str, Any] = attrs.field(factory=dict)
    wrappers: list[str | dict[str, Any]] = attrs.field(factory=list)
    max_episode_steps: int | None = attrs.field(default=None, validator=optional(gt(0)))
    count: int = attrs.field(default=1, validator=[gt(0), le(MAX_NUM_ENVS)])
    vectorized: bool = False
    """Whether to create the envs as one Gymnasium vector env, through the `vector_entry_point` of `id`."""
    remote: Literal["process", "ray"] | None = None
    workers: int | None = attrs.field(default=None, validator=optional(gt(0)))
    """The number of processes among which `remote` envs are divided. Null means one for each env, up to 32."""
    success: Literal["final_step", "any_step"] = "final_step"
    """The steps of an episode at which `is_success` or `success` in `info` counts."""

    def __attrs_post_init__(self) -> None:
        if self.vectorized and self.remote:
            raise ValueError("'remote' runs separate envs, so it cannot be combined with 'vectorized'; remove one")
        if not self.vectorized and self.count > MAX_SEPARATE_ENVS:
            raise ValueError(f"'count' must be at most {MAX_SEPARATE_ENVS:,} unless 'vectorized' is true: {self.count}")


def _validate_device(_instance: object, _attribute: object, device: str) -> None:
    if not re.fullmatch("cpu|cuda(:(0|[1-9][0-9]?))?", device):
        raise ValueError(f"'device' must be cpu, cuda, or one GPU such as cuda:1, not {device!r}")


def _validate_best_metric(_instance: object, _attribute: object, best_metric: str) -> None:
    if not re.fullmatch(BEST_METRIC_PATTERN, best_metric):
        raise ValueError(
            "'best_metric' must be the name of one evaluation metric, such as skills/cells, "
            f"with a leading - if lower is better, such as -planner/delta; got {best_metric!r}"
        )


@attrs.frozen(kw_only=True)
class RunSettings:
    """The `run` section: the step budget, seed and hardware, and the logging, evaluation and checkpoint intervals."""

    steps: int = attrs.field(validator=gt(0))
    seed: int = attrs.field(default=0, validator=ge(0))
    device: str = attrs.field(default="cpu", validator=_validate_device)
    threads: int | None = attrs.field(default=None, validator=optional([gt(0), le(1024)]))
    precision: Literal["float32", "bfloat16"] = "float32"
    eval_every: int = attrs.field(default=0, validator=ge(0))
    eval_episodes: int = attrs.field(default=10, validator=ge(0))
    checkpoint_every: int | None = attrs.field(default=None, validator=optional(ge(0)))
    """Null means 100,000 steps, or less often if saving would take more than 1.5% of the time."""
    keep_checkpoints: int = attrs.field(default=3, validator=ge(0))
    log_every: int | None = attrs.field(default=None, validator=optional(gt(0)))
    best_metric: str | None = attrs.field(default=None, validator=optional(_validate_best_metric))
    """The evaluation metric that selects the best checkpoint and ranks runs, such as `skills/cells`.

    Higher is better, unless the name has a leading `-`. Null means `success_rate`, then `return_mean`.
    """


@attrs.frozen(kw_only=True)
class ClockSettings:
    """A periodic trigger: starting at env step `after`, run the event `rate` times per `per` env steps.

    Pending runs execute together every `every` steps.
    """

    every: int | None = attrs.field(default=None, validator=optional(gt(0)))
    after: int = attrs.field(default=0, validator=ge(0))
    rate: float | None = attrs.field(default=None, validator=optional(and_(ge(0.0), le(1e6))))
    per: int = attrs.field(default=1, validator=gt(0))


@attrs.frozen
class EventSettings:
    """One entry of `events`: run `steps`, `times` times, at the trigger `at` if the condition `when` is true."""

    node: Node
    at: str | ClockSettings
    when: str | None
    times: int | Node
    """A `Node` references a component's attribute, which can be evaluated only after the component is built."""
    steps: list[Step]


@attrs.frozen
class PhaseSettings:
    """One entry of `phases`: its env, its budget, the events that it enables and the components that it freezes."""

    node: Node
    name: str
    env: EnvSettings
    env_node: Node
    steps: int | None = None
    episodes: int | None = None
    events: list[str] | None = None
    frozen: list[Node] = attrs.field(factory=list)


@attrs.frozen
class ModeSettings:
    """One entry of `modes`: an inference configuration, with its acting events, inputs and probes."""

    node: Node
    events: list[str]
    inputs: dict[str, Node]
    probes: dict[str, Node]
    phase: str
    """The name of the phase whose env the mode acts on."""


def read_settings[T](cls: type[T], node: Node, spec: Node, description: str) -> T:
    """Construct `cls` from the mapping `node`, whose values may reference the params of `spec`.

    `description` names `node` in error messages.
    """
    options = {key: resolve_constant(child, spec) for key, child in node.require_mapping(description).items()}
    return construct(cls, node, options, description)


def read_event(name: str, node: Node, spec: Node) -> EventSettings:
    """Validate `node`, the entry `name` of the `events` section of `spec`."""
    entries = node.require_mapping(f"event '{name}'", ("at", "when", "times", "do"))
    if "at" not in entries or "do" not in entries:
        raise node.make_error(f"event '{name}' needs 'at', its trigger, and 'do', its steps")
    trigger = _read_trigger(name, entries["at"], spec)
    when_node = node.get("when")
    when = validate_type(when_node, when_node.to_plain(), str | None, "'when'")
    times = _read_times(node.get("times"), spec)
    return EventSettings(node, trigger, when, times, parse_steps(entries["do"], f"'do' of event '{name}'"))


def read_phases(spec: Node, event_names: Collection[str]) -> list[PhaseSettings]:
    """Validate the phases of `spec`, in order. A spec that lists none has the single phase `train`."""
    phase_nodes = spec.get_section("phases") or {"train": spec.replace({})}
    phases: list[PhaseSettings] = []
    for name, node in phase_nodes.items():
        entries = node.require_mapping(f"phase '{name}'", ("steps", "episodes", "events", "frozen", "env"))
        if phases:
            _require_budget(phases[-1])
        env_node = merge_env(spec.get("env"), entries["env"]) if "env" in entries else spec.get("env")
        phase = PhaseSettings(
            node=node,
            name=name,
            steps=_read_positive_integer(node.get("steps"), spec, f"'steps' of phase '{name}'"),
            episodes=_read_positive_integer(node.get("episodes"), spec, f"'episodes' of phase '{name}'"),
            events=_read_event_names(entries["events"], event_names) if "events" in entries else None,
            env=read_settings(EnvSettings, env_node, spec, "'env'"),
            env_node=env_node,
            frozen=node.get("frozen").require_list("'frozen'"),
        )
        phases.append(phase)
    return phases


def read_mode(name: str, node: Node, events: dict[str, EventSettings], phase_names: list[str]) -> ModeSettings:
    """Validate `node`, the entry `name` of the `modes` section. Its phase defaults to the last of `phase_names`."""
    node.require_mapping(f"mode '{name}'", ("events", "inputs", "probes", "phase", "when"))
    phase_node = node.get("phase")
    phase = phase_names[-1] if phase_node.value is None else phase_node.to_plain()
    if phase not in phase_names:
        raise phase_node.make_error(f"there is no phase '{phase}'; {suggest_name(phase, phase_names)}")
    events_node = node.get("events")
    event_names = _read_event_names(events_node, events)
    for event_name in event_names:
        if events[event_name].at not in ACTING_TRIGGERS:
            raise events_node.make_error(f"a mode only acts, so '{event_name}' must be at episode_start or act")
    return ModeSettings(node, event_names, node.get_section("inputs"), node.get_section("probes"), phase)


def _read_trigger(event_name: str, node: Node, spec: Node) -> str | ClockSettings:
    trigger = node.value
    if isinstance(trigger, dict):
        return read_settings(ClockSettings, node, spec, f"the clock of '{event_name}'")
    if isinstance(trigger, str) and (trigger in LOOP_TRIGGERS or "." in trigger):
        return trigger
    raise node.make_error(
        f"'{node.to_plain()}' is not a trigger; {suggest_name(trigger, LOOP_TRIGGERS)} "
        "(a clock is {every, after, rate, per}, and a component's event is like buffer.full)"
    )


def _read_times(node: Node, spec: Node) -> int | Node:
    is_attribute_reference = "." in (node.reference or "")
    if is_attribute_reference:
        return node
    return _read_positive_integer(node, spec, "'times'") or 1


def _read_positive_integer(node: Node, spec: Node, description: str) -> int | None:
    source, value = resolve_constant(node, spec)
    if value is None:
        return None
    integer = validate_type(source, value, int, description)
    if integer < 1:
        raise source.make_error(f"{description} must be at least 1, not {value}")
    return integer


def _read_event_names(node: Node, known_names: Collection[str]) -> list[str]:
    for item in node.require_list("'events'"):
        name = item.to_plain()
        if not isinstance(name, str) or name not in known_names:
            raise item.make_error(f"there is no event '{name}'; {suggest_name(name, known_names)}")
    return node.to_plain() or []


def _require_budget(phase: PhaseSettings) -> None:
    """Reject a `phase` that has a successor but no end."""
    if phase.steps is None and phase.episodes is None:
        raise phase.node.make_error(f"phase '{phase.name}' would never end; set its 'steps' or 'episodes'")
