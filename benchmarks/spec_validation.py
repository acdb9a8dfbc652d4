"""Time the whole `check` command on each shipped spec."""

import argparse

from benchmarks.command_timing import ROOT, RUNNER, TableRow, print_table, time_command


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows: list[TableRow] = []
    for path in sorted((ROOT / "specs").glob("*.yaml")):
        needs_earlier_run = "skills_run" in path.read_text()
        if not needs_earlier_run:
            seconds = time_command(*RUNNER, "check", path, "--set=run.device=cpu").wall_seconds
            rows.append({"Spec": path.stem, "Seconds": round(seconds, 1)})
    print_table(rows)


if __name__ == "__main__":
    main()
