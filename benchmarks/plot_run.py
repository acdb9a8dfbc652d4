"""Plot the path figures of a run's last evaluation side by side, as in the README."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from graphs.reporting.charts import STYLE, draw_paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run directory")
    parser.add_argument("out", type=Path, help="the image file to write")
    arguments = parser.parse_args()
    probe_figures = json.loads((arguments.run / "figures.json").read_text()).values()
    path_figures = [probe_figure for probe_figure in probe_figures if "paths" in probe_figure]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(4.4 * len(path_figures), 4.3), layout="constrained")
        (axes_row,) = figure.subplots(1, len(path_figures), squeeze=False)
        for axes, path_figure in zip(axes_row, path_figures, strict=True):
            draw_paths(axes, path_figure)
            axes.set_title(path_figure["title"])
        figure.savefig(arguments.out, dpi=110)


if __name__ == "__main__":
    main()
