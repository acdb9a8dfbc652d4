"""The joint distribution of independent distributions over a nested value."""

from collections.abc import Callable
from typing import Self

import attrs
from torch import Tensor

from components.distributions.base import Distribution
from components.trees import Tree, list_leaves, map_tree


@attrs.frozen(eq=False)
class Joint(Distribution):
    """The product of the independent distributions in `parts`, a tree whose structure every value has."""

    parts: Tree

    def sample(self) -> Tree:
        return map_tree(lambda part: part.sample(), self.parts)

    def deterministic(self) -> Tree:
        return map_tree(lambda part: part.deterministic(), self.parts)

    def log_prob(self, value: Tree) -> Tensor:
        return self._sum_over_parts(lambda part, part_value: part.log_prob(part_value), value)

    def sample_with_log_prob(self) -> tuple[Tree, Tensor]:
        results = [part.sample_with_log_prob() for part in list_leaves(self.parts)]
        remaining_results = iter(results)
        value = map_tree(lambda _: next(remaining_results)[0], self.parts)
        first_log_prob, *other_log_probs = [log_prob for _, log_prob in results]
        return value, sum(other_log_probs, first_log_prob)

    def entropy(self) -> Tensor:
        return self._sum_over_parts(lambda part: part.entropy())

    def kl(self, other: Self) -> Tensor:
        return self._sum_over_parts(lambda part, other_part: part.kl(other_part), other.parts)

    def _sum_over_parts(self, compute_term: Callable[..., Tensor], *trees: Tree) -> Tensor:
        """Sum `compute_term(part, *leaves)` over the parts and the matching leaves of `trees`."""
        first_term, *other_terms = list_leaves(map_tree(compute_term, self.parts, *trees))
        # Starting from the first term, and not from 0, saves one tensor addition.
        return sum(other_terms, first_term)
