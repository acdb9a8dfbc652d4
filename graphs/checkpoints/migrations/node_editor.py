"""Reading and extending the nodes of a serialized state."""

from collections.abc import Iterable
from typing import Any

from components.serialization.state import Encoded, Node

Json = dict[str, Any]


class NodeEditor:
    """Edits a copy of `nodes`. Existing nodes keep their indices, and new ones are appended."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = list(nodes)

    def get_node(self, value: Encoded) -> Node:
        """Return the node of `value`, or an empty one for a scalar."""
        return self.nodes[value[0]] if isinstance(value, list) else {}

    def get_dict(self, value: Encoded) -> Json:
        """Return the encoded entries of the dict `value`."""
        items = self.get_node(value)["items"]
        return dict(zip(items[::2], items[1::2], strict=True))

    def add_node(self, node: Node) -> Encoded:
        """Append `node`, and return a reference to it."""
        self.nodes.append(node)
        return [len(self.nodes) - 1]

    def add_dict(self, entries: Json) -> Encoded:
        """Append a dict of the encoded `entries`, and return a reference to it."""
        items = [item for entry in entries.items() for item in entry]
        return self.add_node({"kind": "dict", "class": "builtins:dict", "items": items})
