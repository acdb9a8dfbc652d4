"""Grouping runs that differ only by seed, and finding the settings that distinguish the groups."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import attrs

from graphs.reporting.records import RunRecords, parse_spec_sections

type _Settings = dict[str, str]
"""The formatted values of a spec, by dotted key."""

_RUN_SECTION = re.compile(r"^run:\n(?:  .*\n)*", re.MULTILINE)
_SEED_LINE = re.compile(r"^  seed: .*\n", re.MULTILINE)
_CROSS_SPEC_KEY_PREFIXES = ("env.", "run.steps", "params.")


@attrs.frozen(eq=False)
class RunGroup:
    """The runs of one configuration, which differ only by seed."""

    label: str
    differences: dict[str, str]
    """The group's value for each spec key that is not the same in all groups."""
    runs: list[RunRecords]

    def list_evaluations(self, phase: str | None = None) -> list[dict[str, float]]:
        """Return the last evaluation in `phase` of each finished run, or of every run if none has finished.

        A run that stopped early would bias the aggregate downward.
        """
        finished_runs = [run for run in self.runs if run.summary["status"] == "finished"]
        return [run.get_evaluation(phase) for run in finished_runs or self.runs]


def group_runs_by_config(runs: Sequence[RunRecords]) -> list[RunGroup]:
    """Group the `runs` that have the same name and the same resolved spec apart from `run.seed`."""
    runs_by_config: dict[tuple[str, str], list[RunRecords]] = defaultdict(list)
    for run in runs:
        runs_by_config[run.summary["name"], _remove_seed(run.spec_text)].append(run)
    # A single group has no differences, so its spec need not be parsed.
    is_comparison = len(runs_by_config) > 1
    configs = [(name, _flatten_spec(text) if is_comparison else {}) for name, text in runs_by_config]
    differing_keys = _find_differing_keys(configs)
    groups = []
    for (name, settings), group_runs in zip(configs, runs_by_config.values(), strict=True):
        siblings = [other_settings for other_name, other_settings in configs if other_name == name]
        distinguishing_keys = [key for key in differing_keys if len({sibling.get(key) for sibling in siblings}) > 1]
        assignments = [f"{key.removeprefix('params.')}={settings.get(key, 'unset')}" for key in distinguishing_keys]
        differences = {key: settings.get(key, "") for key in differing_keys}
        groups.append(RunGroup(" ".join([name, *assignments]), differences, group_runs))
    return groups


def _remove_seed(spec_text: str) -> str:
    return _RUN_SECTION.sub(lambda match: _SEED_LINE.sub("", match[0]), spec_text)


def _find_differing_keys(configs: list[tuple[str, _Settings]]) -> list[str]:
    """Return the keys whose values differ among `configs`, which are pairs of a spec's name and its settings.

    Specs with different names differ in all of their wiring, so among those only env, steps and params are compared.
    """
    first_by_name: dict[str, _Settings] = {}
    for name, settings in configs:
        first_by_name.setdefault(name, settings)
    differing_keys = []
    for key in dict.fromkeys(key for _, settings in configs for key in settings):
        differs_within_spec = any(settings.get(key) != first_by_name[name].get(key) for name, settings in configs)
        values = {settings[key] for _, settings in configs if key in settings}
        differs_across_specs = key.startswith(_CROSS_SPEC_KEY_PREFIXES) and len(values) > 1
        if differs_within_spec or differs_across_specs:
            differing_keys.append(key)
    return differing_keys


def _flatten_spec(spec_text: str) -> _Settings:
    settings: _Settings = {}
    for section in parse_spec_sections(spec_text):
        settings |= _flatten_value(section.to_plain() or {}, "")
    return settings


def _flatten_value(value: Any, path: str) -> _Settings:
    if isinstance(value, dict):
        settings: _Settings = {}
        for key, child in value.items():
            settings |= _flatten_value(child, f"{path}.{key}")
        return settings
    # Keys are shown as `--set` takes them, without the levels that inlining a sub-graph adds.
    dotted_key = path.removeprefix(".").replace(".use.components", "").replace(".use.params", "")
    return {dotted_key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}
