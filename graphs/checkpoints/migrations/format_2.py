"""From format 2, which stores Python's object layout, to format 3."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from components.serialization.state import Encoded, Node
from graphs.checkpoints.migrations.node_editor import Json
from graphs.spec.loader import Spec

_NODE_KINDS = {
    "fixture": "stateless",
    "named": "definition",
    "number": "numpy_scalar",
    "objects": "object_array",
    "generator": "rng",
}
_NODE_KEYS = {"parts": "items", "most": "maxlen", "of": "base", "borrowed": "is_external", "trained": "requires_grad"}
_STATISTICS_KEYS = {"discarded": "discarded_steps", "best": "best_scores"}
_COLLECTOR_KEYS = {
    "start": "start_step",
    "steps": "step",
    "clocks": "schedulers",
    "state": "graph_state",
    "returns": "episode_returns",
    "starts": "episode_start_steps",
    "finished": "finished_episodes",
    "episodes": "episode_count",
    "discarded": "discarded_steps",
    "is_over": "is_finished",
}
_ROBOT_ID = "skillwire/Robot-v0"
_ROBOT_KWARGS = {"observe_activations": False, "full_keyframe": False, "include_objects": True}
_LAYER_NAME = re.compile(r"^slot (?=\d+, layer \d+: )")
_REFLECTED_MODULES = ("components.envs.", "components.distributions.", "components.spaces.")
_PRIVATE_CLASSES = ("_Layers", "_SpectralLinear", "ContinuousHead", "ChoiceHead", "CoinHead", "ImageLayout")


def get_spec_overrides(spec: Spec) -> Json:
    """Return the overrides with which a stored `spec` keeps the defaults that it was trained with."""
    envs = {f"phases.{phase.name}.env": phase.env for phase in spec.phases if phase.env.id != spec.env.id}
    envs["env"] = spec.env
    return {f"{path}.kwargs": _ROBOT_KWARGS for path, env in envs.items() if env.id == _ROBOT_ID}


def migrate_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `weights` under their names in format 3."""
    return {_rename_weight(name, weights): tensor for name, tensor in weights.items()}


def migrate_state(content: Json) -> Json:
    """Return the contents of own.json or training.json in format 3."""
    converter = _StateConverter(content)
    sections = {"components": converter.convert_components()}
    if "standing" in content["values"]:
        sections["envs"] = converter.convert_envs({"remote_envs": content["values"]["remote"]})
        sections["trainer"] = converter.convert_trainer()
    return {name: {"chunk_prefix": "", "state": state} for name, state in sections.items()}


def migrate_remote_env_state(content: Json) -> Json:
    """Return the state of one env that ran in another process, in format 3."""
    converter = _StateConverter(content)
    return converter.convert_envs({"rng": converter.convert_rng()})


def _rename_weight(name: str, names: Mapping[str, object]) -> str:
    """A user's module may have the same attribute names, so each built-in is recognized by its other tensors."""
    if match := re.fullmatch(r"(.+)\.(means|squares)\.(\d+)", name):
        owner, moment, index = match.groups()
        is_adam = f"{owner}.square_bias" in names
        siblings = (other for other in names if other.startswith(f"{owner}."))
        if is_adam or all(other.startswith(f"{owner}.squares.") for other in siblings):
            return f"{owner}.{'exp_avg' if moment == 'means' else 'exp_avg_sq'}.{index}"
    if (match := re.fullmatch(r"(.+)\.guess\.(.+)", name)) and f"{match[1]}.inputs.variance" in names:
        return f"{match[1]}.classifier.{match[2]}"
    if name.endswith("._tree.log_std"):
        return name.removesuffix("_tree.log_std") + "heads.0.log_std"
    if match := re.fullmatch(r"(.+\.layers\.\d+)\.steepest", name):
        return f"{match[1]}.singular_vector"
    return name


class _StateConverter:
    """Converts one state file of format 2. The nodes keep their indices, and new ones are appended."""

    def __init__(self, content: Json) -> None:
        self._roots: dict[str, Node] = content["roots"]
        self._values: dict[str, Encoded] = content["values"]
        self._old_nodes: list[Node] = content["nodes"]
        self._weight_names = {
            node["name"].removeprefix("weight "): None for node in self._old_nodes if node["kind"] == "elsewhere"
        }
        self._nodes: list[Node] = [{} for _ in self._old_nodes]
        for index, node in enumerate(self._old_nodes):
            self._nodes[index] = self._convert_node(node)

    def convert_components(self) -> Json:
        objects = [
            self._convert_object(node) | {"path": [name]}
            for name, node in self._roots.items()
            if not _LAYER_NAME.match(name)
        ]
        return {"objects": objects, "nodes": self._nodes}

    def convert_envs(self, values: dict[str, Encoded]) -> Json:
        objects = [
            {"path": [_LAYER_NAME.sub("env ", name)], "attributes": node["attributes"]}
            for name, node in self._roots.items()
            if _LAYER_NAME.match(name)
        ]
        return {"objects": objects, "values": values, "nodes": self._nodes}

    def convert_rng(self) -> Encoded:
        states = self._get_node(self._values["random"])["parts"]
        return self._add_dict(dict(zip(("torch", "numpy", "python"), states, strict=True)))

    def convert_trainer(self) -> Json:
        old_state = self._get_dict(self._values["standing"])
        statistics = _rename_keys(self._get_dict(old_state["tally"]), _STATISTICS_KEYS)
        collector = None
        if old_state["loop"] is not None:
            fields = _rename_keys(self._get_dict(old_state["loop"]), _COLLECTOR_KEYS)
            fields |= {"update_count": old_state["updates"], "vector_env": self._values["slots"]}
            collector = self._add_dict(fields)
        meters = {name: self._convert_meter(value) for name, value in self._get_dict(old_state["meters"]).items()}
        trainer_state = {
            "statistics": self._add_dict(statistics | {"reports_task_reward": False}),
            "meters": self._add_dict(meters),
            "collector": collector,
            "rng": self.convert_rng(),
            "is_mid_step": old_state.get("is_mid_tick", False),
        }
        return {"values": {"trainer_state": self._add_dict(trainer_state)}, "nodes": self._nodes}

    def _convert_meter(self, value: Encoded) -> Encoded:
        is_mean = self._get_node(value).get("dtype") == "torch.float64"
        return self._add_dict({"totals" if is_mean else "latest": value})

    def _convert_node(self, node: Node) -> Node:
        match node["kind"]:
            case "elsewhere" if node["name"].startswith("weight "):
                return {"kind": "weight", "name": _rename_weight(node["name"][7:], self._weight_names)}
            case "elsewhere":
                return {"kind": "reference", "path": [_LAYER_NAME.sub("env ", node["name"])]}
            case "simulation":
                return {"kind": "simulation", "state": node["numbers"], "convert": _split_simulation}
            case "named" if node["name"].startswith(("graphs.", "functools:")):  # A flow, or `$env.make`.
                return {"kind": "stateless"}
            case "object":
                return self._convert_object(node)
        return _rename_keys(node, _NODE_KEYS) | {"kind": _NODE_KINDS.get(node["kind"], node["kind"])}

    def _convert_object(self, node: Node) -> Node:
        attributes = dict(node["attributes"])
        class_name = node["class"].rpartition(":")[2]
        is_built_in = _is_built_in(node)
        result: Node = {}
        for signature, convert in _STATE_CONVERTERS.items():
            # A subclass of a built-in component has the same attributes, under another class name.
            is_match = attributes.keys() >= set(signature) and (is_built_in or len(signature) > 2)
            if is_match:
                result["state"] = self._add_dict(convert(self, attributes))
                break
        if is_built_in:
            members = {name: value for name, value in attributes.items() if self._has_reflected_state(value, set())}
            type_name = None if class_name in _PRIVATE_CLASSES else class_name
            options = node["attributes"]
            return result | {
                "kind": "built_in",
                "type": type_name,
                "options": options,
                "members": members,
                "is_in_place": True,
            }
        if "max_grad_norm" in attributes and "except_for" in attributes:  # An optimizer's moments are weights.
            attributes = {name: value for name, value in attributes.items() if name not in ("means", "squares")}
        attributes = {name: value for name, value in attributes.items() if not self._is_private_built_in(value)}
        return result | {"kind": "object", "class": node["class"], "attributes": attributes}

    def _has_reflected_state(self, value: Encoded, visited: set[int]) -> bool:
        """Return whether a memory, a counter or a user's object is under `value`."""
        if not isinstance(value, list) or value[0] in visited:
            return False
        visited.add(value[0])
        node = self._get_node(value)
        if node["kind"] == "object":
            is_library = node["class"].startswith(("components.", "torch.", "gymnasium."))
            if not is_library or node["class"].startswith(("components.memories.", "components.timing.")):
                return True
        children = [*node.get("attributes", {}).values(), *node.get("parts", ())]
        return any(self._has_reflected_state(child, visited) for child in children)

    def _is_private_built_in(self, value: Encoded) -> bool:
        node = self._get_node(value)
        if node.get("kind") == "object" and _is_built_in(node):
            return node["class"].rpartition(":")[2] in _PRIVATE_CLASSES
        children = node.get("parts", ()) if node.get("kind") in ("dict", "collection") else ()
        return any(self._get_node(child).get("class", "").startswith("components.networks.heads") for child in children)

    # Each converter removes from `attributes` the ones that it turns into declared state.

    def _convert_replay(self, attributes: Json) -> Json:
        next_observations = {}
        for name, storage in self._get_dict(attributes.pop("successors")).items():
            stored = self._get_node(storage)["attributes"]
            next_observations[name] = self._add_dict(
                {key: stored[key] for key in ("is_pooled", "keys", "pool", "count")}
            )
        del attributes["length"]
        state = _pop_keys(
            attributes,
            num_envs="slots",
            oldest_step="oldest",
            write_step="now",
            fields="fields",
            any_discarded="any_discarded",
        )
        state["next_observations"] = self._add_dict(next_observations)
        for name in ("terminated", "truncated", "discarded"):
            state[name] = attributes.pop(name, None) or self._add_empty_array("|b1", 0)
        if "_dealt" in attributes:
            state |= _pop_keys(attributes, training_data="_dealt", valid_rows="_usable", pending_rows="_queue")
            state["rng"] = self._get_node(attributes.pop("random"))["state"]
        return state

    def _convert_sampler(self, attributes: Json) -> Json:
        tree = self._get_node(attributes.pop("priorities")).get("attributes")
        prioritized_steps = self._get_node(attributes.pop("_ranked"))["parts"][:2]
        state = {
            "rng": self._get_node(attributes.pop("random"))["state"],
            "priorities": tree and self._add_dict({"sums": tree["_sums"], "minima": tree["_minima"]}),
            "max_priority": attributes.pop("highest_priority"),
            "prioritized_steps": self._add(
                {"kind": "collection", "class": "builtins:tuple", "items": prioritized_steps}
            ),
        }
        if "_judge" in attributes:
            state |= {
                "goal_reward": self._convert_goal_reward(self._get_node(attributes.pop("_judge")).get("attributes")),
                "indexed_until_step": attributes.pop("_read_until"),
                "episode_bounds": attributes.pop("_episodes", None) or self._add_empty_array("<i8", 0, 2),
                "has_goal_changed": attributes.pop("_is_active", None) or self._add_empty_array("|b1", 0),
                "episode_start_steps": attributes.pop("_open_since", None) or self._add_empty_array("<i8", 0),
            }
        return state

    def _convert_goal_reward(self, attributes: Json | None) -> Encoded:
        if attributes is None:
            return None
        state = {
            "max_nonterminal_reward": attributes["_best_survived"],
            "max_terminal_reward": attributes["_best_ended"],
        }
        for name in ("reward", "terminated"):
            function = self._get_node(attributes[f"_{name}"]).get("attributes")
            state[f"compute_{name}"] = function and self._add_dict(
                {"trial_count": function["trials"], "strategies": function["ways"]}
            )
        return self._add_dict(state)

    def _convert_aligned_spans(self, attributes: Json) -> Json:
        return {"rng": self._get_node(attributes.pop("random"))["state"]}

    def _convert_call_counter(self, attributes: Json) -> Json:
        return {"call_count": attributes.pop("calls")}

    def _get_node(self, value: Encoded) -> Node:
        """Return the format 2 node of `value`, or an empty one for a scalar."""
        return self._old_nodes[value[0]] if isinstance(value, list) else {}

    def _get_dict(self, value: Encoded) -> Json:
        parts = self._get_node(value)["parts"]
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def _add(self, node: Node) -> Encoded:
        self._nodes.append(node)
        return [len(self._nodes) - 1]

    def _add_dict(self, entries: Json) -> Encoded:
        items = [item for entry in entries.items() for item in entry]
        return self._add({"kind": "dict", "class": "builtins:dict", "items": items})

    def _add_empty_array(self, dtype: str, *shape: int) -> Encoded:
        return self._add(
            {"kind": "array", "dtype": dtype, "shape": shape, "order": "C", "chunks": [], "is_external": False}
        )


_STATE_CONVERTERS: dict[tuple[str, ...], Callable[[_StateConverter, Json], Json]] = {
    ("capacity", "fields", "successors", "any_discarded"): _StateConverter._convert_replay,
    ("priorities", "highest_priority", "_ranked"): _StateConverter._convert_sampler,
    ("of", "random"): _StateConverter._convert_aligned_spans,
    ("period", "calls"): _StateConverter._convert_call_counter,
}
"""By the attributes that identify a built-in. Two names are too few to identify a user's subclass."""


def _is_built_in(node: Node) -> bool:
    return node["class"].startswith("components.") and not node["class"].startswith(_REFLECTED_MODULES)


def _rename_keys(entries: Json, new_keys: Mapping[str, str]) -> Json:
    return {new_keys.get(key, key): value for key, value in entries.items()}


def _pop_keys(attributes: Json, **old_names: str) -> Json:
    return {key: attributes.pop(old_name) for key, old_name in old_names.items()}


def _split_simulation(numbers: np.ndarray, data: Any) -> dict[str, np.ndarray]:
    """Format 2 has a MuJoCo simulation as one vector, which only the same model and MuJoCo release can divide."""
    model = data.model
    shapes: dict[str, tuple[int, ...]] = {"data.time": (), "opt.timestep": ()}
    for prefix, structure in (("data", type(data)(model)), ("model", model), ("opt", model.opt)):
        for name in dir(structure):
            if name.startswith(("_", "bvh_", "mesh_", "oct_", "flex_")):
                continue
            array = getattr(structure, name)
            if isinstance(array, np.ndarray) and array.size and (array.dtype == float or name == "eq_active"):
                shapes[f"{prefix}.{name}"] = array.shape
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    if len(numbers) != ends[-1]:
        raise ValueError("the simulation was saved from another model, or by another version of MuJoCo")
    parts = np.split(numbers, ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
