import pytest

from tests.graphs.backends.differential import compare_executions


@pytest.mark.parametrize("first_seed", [0, 10, 20])
def test_generated_components_agree_when_compiled_resumed_and_loaded(first_seed):
    comparison = compare_executions(range(first_seed, first_seed + 10))
    assert comparison.disagreements == []
    assert comparison.fallback_count > 0


def test_generated_component_with_rebound_tensor_in_state_dict_is_restored():
    assert compare_executions([83]).disagreements == []


@pytest.mark.parametrize("first_seed", [690, 990], ids=["array_view_in_state_dict", "assignment_to_tensor_data"])
def test_evaluation_of_generated_component_keeps_its_kernel_valid(first_seed):
    assert compare_executions(range(first_seed, first_seed + 10)).disagreements == []
