"""Generate components with mutable state. Each must give the same outputs eagerly, compiled, resumed and loaded."""

import argparse
import itertools
import traceback

import torch

from benchmarks.command_timing import print_table
from tests.graphs.backends.differential import compare_executions

_CASES_PER_SPEC = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="the number of components")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first component")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    counts = {"components": arguments.count, "compiled": 0, "fell back later": 0, "disagreements": 0}
    all_seeds = range(arguments.seed, arguments.seed + arguments.count)
    for seeds in itertools.batched(all_seeds, _CASES_PER_SPEC, strict=False):
        try:
            comparison = compare_executions(seeds)
        except Exception:
            counts["disagreements"] += 1
            print(f"the spec of seeds {seeds[0]} to {seeds[-1]} failed\n{traceback.format_exc()}", flush=True)
            continue
        counts["compiled"] += comparison.compiled_count
        counts["fell back later"] += comparison.fallback_count
        counts["disagreements"] += len(comparison.disagreements)
        for disagreement in comparison.disagreements:
            print(disagreement, flush=True)
    print_table([counts])
    if counts["disagreements"]:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
