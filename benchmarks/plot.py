"""Draws the JSON files of `compare.py` as one figure. It needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

TITLES = {"single": "One whole request", "throughput": "Throughput, 8 clients", "first_audio": "First audio"}
COLOURS = {"default": "#2b6cb0", "exact": "#718096", "fast": "#dd8a2e"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()

    results = [json.loads(path.read_text()) for path in args.runs]
    runs = [(result["variant"], *each) for result in results for each in result["ratios"].items()]
    labels = [f"{variant.capitalize()}, {preset}" for variant, preset, _ in runs]
    figure = Figure(figsize=(9, 1 + 0.4 * len(runs)), layout="constrained")
    panels = figure.subplots(1, len(TITLES), sharex=True, sharey=True)
    for panel, (name, title) in zip(panels, TITLES.items(), strict=True):
        ratios, colours = [gains[name] for *_, gains in runs], [COLOURS[preset] for _, preset, _ in runs]
        panel.bar_label(panel.barh(labels, ratios, color=colours), fmt="%.1f", padding=3)
        panel.axvline(1, color="black", linewidth=0.8, linestyle=":")
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_title(title, fontsize=11)
        panel.margins(x=0.15)
    panels[0].invert_yaxis()
    figure.supxlabel("Times better than Resemble's package (dotted)", fontsize=10)
    figure.savefig(args.output, dpi=110)


if __name__ == "__main__":
    main()
