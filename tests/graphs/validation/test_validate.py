import pytest

from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import get_spec_error_message


def test_validate_spec_rejects_invalid_step_in_last_phase():
    spec = make_counter_spec(
        events={"late": make_event({"after": 10**9}, "line.compute_loss(1)")},
        components=make_components(line="Line"),
        phases={"one": {"steps": 5, "events": ["choose"]}, "two": {"events": ["choose", "late"]}},
    )
    assert "in late" in get_spec_error_message(spec)


def test_validate_spec_accepts_component_with_iterator_and_unresolved_annotations(write):
    write(
        "user.py",
        """
        import itertools
        from typing import TYPE_CHECKING

        import attrs

        if TYPE_CHECKING:
            from decimal import Decimal

            from torch import Tensor

        @attrs.define
        class AlternatingSign:
            scale: Decimal | int = 2
            signs: list = attrs.field(init=False, factory=lambda: [itertools.cycle([1, -1])])
            unsaved = ("signs",)
            traceable = False

            def __call__(self, x: Tensor, *, step: Tensor) -> Tensor:
                return x * self.scale * next(self.signs[0])
        """,
    )
    spec = make_counter_spec(
        ["x = alternate(obs)", "return obs"],
        imports=["user.py"],
        components=make_components(alternate="AlternatingSign"),
    )
    assert validate_spec(load_spec(spec)).build().components["alternate"].scale == 2


def test_validate_spec_rejects_unknown_best_metric():
    assert "did you mean 'skills'?" in get_spec_error_message("dads_point", {"run.best_metric": "skils/cells"})


def test_validate_spec_accepts_inherited_best_metric_without_its_probe():
    spec = load_spec("dads_point", {"modes.follow.probes": None})
    assert validate_spec(spec).dry_run_graph.spec.run.best_metric == "skills/cells"


@pytest.mark.parametrize(
    "layer",
    [
        "nn.GRU(2, 2)",
        "nn.LSTM(2, 2, bidirectional=True)",
        "nn.LSTMCell(2, 2)",
        "nn.TransformerEncoderLayer(2, 1, 4)",
        "nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))",
        "nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))",
        "nn.utils.spectral_norm(nn.Linear(2, 2))",
        "nn.EmbeddingBag(2, 2)",
    ],
)
def test_validate_spec_accepts_torch_layer(write, layer):
    write(
        "user.py",
        f"""
        from torch import nn

        class Holder(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = {layer}

            def forward(self, x):
                return x
        """,
    )
    spec = make_counter_spec(
        ["x = holder(obs)", "return x"], imports=["user.py"], components=make_components(holder="Holder")
    )
    assert any(name.startswith("holder.layer.") for name in validate_spec(load_spec(spec)).build().tensors)
