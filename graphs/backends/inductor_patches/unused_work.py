"""Skips three steps of a build whose results are unused or already known. Together they take 0.8 s for a SAC update.

They are tracing the patterns of the disabled pattern matcher, recording a Python stack trace for every node, and
inferring every node's shape a third time.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch import Tensor, fx


@contextlib.contextmanager
def skip_unused_work() -> Iterator[None]:
    """Disable these steps until exit."""
    from torch._inductor import compile_fx
    from torch._inductor.fx_passes import joint_graph
    from torch.fx import config
    from torch.fx.passes.fake_tensor_prop import FakeTensorProp

    class MissingShapeInference(FakeTensorProp):
        def run_node(self, node: fx.Node) -> Any:
            value = node.meta.get("val")
            return value if node.op == "call_function" and isinstance(value, Tensor) else super().run_node(node)

    with (
        mock.patch.object(joint_graph, "lazy_init"),
        mock.patch.object(config, "do_not_emit_stack_traces", True),
        mock.patch.object(compile_fx, "FakeTensorProp", MissingShapeInference),
    ):
        yield
