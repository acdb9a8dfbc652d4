import pytest

from tests.helpers import FxInterpreterBackend


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("f (/home/a (b)/spec.yaml:3) runs eagerly: it calls item()", "f runs eagerly: it calls item()"),
        ("cannot link '/my cache/a.o' and /usr/lib/b.so", "cannot link 'a.o' and b.so"),
        ("the metric loss/critic/mean is a / b / c", "the metric loss/critic/mean is a / b / c"),
    ],
)
def test_record_fallback_omits_local_paths_from_eager_regions(message, expected):
    backend = FxInterpreterBackend(1, lambda _: None)
    backend.record_fallback(message)
    assert backend.eager_regions == [expected]
    assert backend.fallback_messages == [message]
