import pytest

from graphs.spec.loader import load_spec
from graphs.validation.dry_run import list_data_sources
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import get_spec_error_message, run_loop_steps

DATA_SOURCES = """
    import attrs
    import torch

    @attrs.define
    class WithProperty:
        count: int = 0
        sample_count: int = 0

        @property
        def ready(self):
            return self.count >= 5

        def add(self):
            self.count += 1

        def sample(self):
            if not self.ready:
                raise ValueError("sampled before ready")
            self.sample_count += 1

    class WithAttribute(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.count = 0
            self.sample_count = 0
            self.ready = False

        def add(self):
            self.count += 1
            self.ready = self.count >= 5

        sample = WithProperty.sample

    @attrs.define
    class WithBrokenProperty(WithProperty):
        @property
        def ready(self):
            return 1 / 0
"""


@pytest.fixture
def make_data_source_spec(write):
    write("data_sources.py", DATA_SOURCES)

    def make_spec(type_name):
        events = {
            "store": make_event("step", "source.add()"),
            "train": make_event({"rate": 1}, "source.sample()", "source.sample()"),
        }
        components = make_components(source=type_name)
        return make_counter_spec(events=events, imports=["data_sources.py"], components=components)

    return make_spec


@pytest.mark.parametrize("type_name", ["WithProperty", "WithAttribute"])
def test_dry_run_waits_until_data_source_is_ready(make_data_source_spec, type_name):
    graph = validate_spec(load_spec(make_data_source_spec(type_name))).dry_run_graph
    source = graph.components["source"]
    assert list_data_sources(graph.events["train"]) == [source]
    assert source.count == 5
    assert source.sample_count == 2


@pytest.mark.parametrize("type_name", ["WithProperty", "WithAttribute"])
def test_data_source_delays_scheduled_event(make_data_source_spec, type_name):
    spec = make_data_source_spec(type_name)
    assert run_loop_steps(spec, 4).graph.components["source"].sample_count == 0
    assert run_loop_steps(spec, 7).graph.components["source"].sample_count > 0


def test_dry_run_reports_exception_from_ready(make_data_source_spec):
    message = get_spec_error_message(make_data_source_spec("WithBrokenProperty"))
    assert "source.sample: ZeroDivisionError" in message


def test_dry_run_rejects_action_of_wrong_shape():
    message = get_spec_error_message(make_counter_spec(["return first"]))
    assert "the action is [batch], but Counter-v0 takes [batch, 1]" in message


def test_dry_run_executes_events_of_last_phase():
    # Only running the step reveals that the result of `add` cannot be unpacked.
    spec = make_counter_spec(
        events={"late": make_event({"after": 10**9}, "x, y = add(1)")},
        components=make_components(add="Add"),
        phases={"one": {"steps": 5, "events": ["choose"]}, "two": {"events": ["choose", "late"]}},
    )
    assert "in late\n  add: it returns 1 value(s), but 2 are named" in get_spec_error_message(spec)
