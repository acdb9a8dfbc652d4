"""Fuzz the shipped specs. Each mutant must pass `check` or get an error with a line number, without a crash or hang."""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.command_timing import ROOT, print_table
from tests.graphs.spec.mutation import REJECTED, VALID, try_parsers, try_spec

_FAILED = "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="the number of mutants")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parsers", action="store_true", help="fuzz only the YAML reader and the step parser (faster)")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    counts = {VALID: 0, REJECTED: 0, _FAILED: 0}
    max_seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch_directory:
        specs_directory = Path(scratch_directory) / "specs"
        shutil.copytree(ROOT / "specs", specs_directory)
        lines = [line for path in sorted(specs_directory.rglob("*.yaml")) for line in path.read_text().splitlines()]
        for index in range(arguments.count):
            rng = random.Random(f"{arguments.seed} {index}")
            start_time = time.perf_counter()
            if arguments.parsers:
                outcome, mutation = try_parsers(lines, specs_directory, rng)
            else:
                outcome, mutation = try_spec(specs_directory, rng)
            max_seconds = max(max_seconds, time.perf_counter() - start_time)
            if outcome in (VALID, REJECTED):
                counts[outcome] += 1
            else:
                counts[_FAILED] += 1
                print(f"mutant {index}, {mutation}\n{outcome}\n", flush=True)
    print_table([{**counts, "slowest, s": max_seconds}])
    if counts[_FAILED]:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
