"""Validating the names and shapes of a record's fields."""

from collections.abc import Collection

from torch import Tensor

from components.trees import Tree, list_leaves, map_tree, zip_leaves

_RESERVED_FIELD_NAMES = frozenset({"valid", "index", "weight", "before", "last"})
# Other libraries' names for the episode flags, in the singular, with the arguments of `add` that can replace each.
_FLAG_ALIASES = {
    **dict.fromkeys(
        ["done", "not_done", "episode_end", "is_last", "episode_start", "is_first"], ("terminated", "truncated")
    ),
    **dict.fromkeys(["terminal", "termination", "terminated"], ("terminated",)),
    **dict.fromkeys(["timeout", "time_out", "truncation", "truncated"], ("truncated",)),
}


def validate_field_names(field_names: Collection[str], flags: dict[str, Tensor | bool | None]) -> None:
    """Raise `ValueError` for a reserved name, and for a name like that of an episode flag that is None in `flags`."""
    for name in field_names:
        singular_name = name.lower().removesuffix("s")
        flag_names = _FLAG_ALIASES.get(singular_name) or _FLAG_ALIASES.get(singular_name.removeprefix("is_"))
        if flag_names and all(flags[flag_name] is None for flag_name in flag_names):
            raise ValueError(
                f"the field '{name}' does not end episodes, so samples would cross them; pass 'terminated' for "
                "terminal states and 'truncated' for time limits"
            )
    if reserved_names := _RESERVED_FIELD_NAMES.intersection(field_names):
        raise ValueError(f"the field name '{min(reserved_names)}' is reserved for samplers; rename the field")


def get_common_length(arrays: dict[str, Tree]) -> int:
    """Return the length of the first axis, which all of `arrays` must share."""
    leading_shapes = {array.shape[:1] for array in list_leaves(arrays)}
    if len(leading_shapes) != 1 or leading_shapes == {()}:
        shapes = map_tree(lambda array: str(list(array.shape)), arrays)
        description = ", ".join(f"{name} is {shape}" for name, shape in shapes.items()) or "there are no fields"
        raise ValueError(f"all fields must have a first axis of the same length, but {description}")
    return leading_shapes.pop()[0]


def validate_record(arrays: dict[str, Tree], storage: dict[str, Tree], num_envs: int) -> None:
    """Raise `ValueError` unless `arrays` has one element for each of `num_envs` envs, for each field of `storage`."""
    record_count = get_common_length(arrays)
    if record_count != num_envs or arrays.keys() != storage.keys():
        raise ValueError(
            f"the memory expects the fields {', '.join(storage)} for {num_envs} envs, "
            f"but got {', '.join(arrays)} for {record_count}"
        )
    for stored, array in zip_leaves(storage, arrays):
        if array.shape[1:] != stored.shape[1:]:
            raise ValueError(f"expected a field of shape {list(stored.shape[1:])}, got {list(array.shape[1:])}")
