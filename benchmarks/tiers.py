"""Compare the portable tier with the tuned one: the time to the first update, and the training speed."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.command_timing import TableRow, print_table
from benchmarks.speed import compare_libraries
from benchmarks.workloads import WORKLOADS
from graphs.backends import tiers


def compare_tiers(workload_name: str, round_count: int) -> list[TableRow]:
    """Train `workload_name` in each tier, from empty caches in the first round, and return one row per tier."""
    rows: list[TableRow] = []
    for tier in ("tuned", "portable"):
        with tempfile.TemporaryDirectory() as cache_directory, tiers.use_tier(tier):
            (row,) = compare_libraries(workload_name, ["skillwire"], round_count, Path(cache_directory), True, "cpu")
        rows.append({"Tier": tier} | {name: cell for name, cell in row.items() if name not in ("Library", "Ratio")})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="default: sac_pendulum and sac_ant")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    if not tiers.is_tuned_tier_supported():
        raise SystemExit("the tuned tier does not support this platform or torch version")
    for name in arguments.workloads or ["sac_pendulum", "sac_ant"]:
        print_table(compare_tiers(name, arguments.rounds))


if __name__ == "__main__":
    main()
