import pytest

from graphs.ir.nodes import list_calls
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec
from tests.helpers import get_spec_error_message


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["x = ad(obs)"], "did you mean 'add'?"),
        (["x = add(obz)"], "no earlier step sets 'obz'; did you mean 'obs'?"),
        (["x = add(reward)"], "'reward' is not known here"),
        (["x = add(obs, obs)"], "add takes (value): too many positional arguments"),
        (["x = add(add)"], "write $add"),
        (["x = memory.ad(obs)"], "did you mean 'add'?"),
        (["memory(obs)"], "cannot be called itself"),
        (["memory.add(obs=obs)"], "needs 'terminated'"),
        (["x = add(obs) if first", "y = add(x)"], "set only under an `if`"),
        (["recurse()"], "calls itself"),
        (["x = add.__class__(obs)"], "has no method '__class__'"),
        (["log(x=obs)", "histogram(x=obs)"], "'choose/x' is both logged and a histogram"),
    ],
)
def test_lowering_rejects_invalid_step(steps, expected):
    components = make_components(add="Add", memory={"type": "Replay", "capacity": 5})
    spec = make_counter_spec([*steps, "return obs"], components=components, flows={"recurse()": ["recurse()"]})
    assert expected in get_spec_error_message(spec)


def test_lowering_attaches_component_traits_to_call():
    spec = make_counter_spec(["x = add(obs)", "return obs"], components=make_components(add="Add"))
    graph = validate_spec(load_spec(spec)).dry_run_graph
    (call,) = list_calls(graph.events["choose"].body)
    assert call.traits is graph.traits["add"]
    assert not call.traits.is_built_in


def test_lowering_keeps_untraceable_components_and_methods_on_host(write):
    write(
        "user.py",
        """
        import attrs
        import components

        @attrs.define
        class Mixed:
            def run_compiled(self, x):
                return x

            @components.eager
            def run_eager(self, x):
                return x

        @attrs.define
        class Untraceable(Mixed):
            traceable = False
        """,
    )
    spec = make_counter_spec(
        ["x = mixed.run_compiled(obs)", "x = mixed.run_eager(x)", "x = untraceable.run_compiled(x)", "return x"],
        imports=["user.py"],
        components=make_components(mixed="Mixed", untraceable="Untraceable"),
    )
    event = validate_spec(load_spec(spec)).dry_run_graph.events["choose"]
    host_labels = [call.label for call in list_calls(event.body) if call.on_host]
    assert host_labels == ["mixed.run_eager", "untraceable.run_compiled"]
