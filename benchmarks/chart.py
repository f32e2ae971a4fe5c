"""Draws the README's chart: python -m benchmarks.chart RATES.json CHART.svg, from `python -m benchmarks --json`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import app
from matplotlib.figure import Figure


def draw(races: Sequence[Mapping[str, Any]]) -> Figure:
    races = sorted(races, key=lambda race: race["peer"])
    figure = Figure((7, 0.9 + 0.3 * len(races)), layout="constrained")
    axes = figure.add_subplot(xlabel="examples a second, as a multiple of the best peer's")
    bars = axes.barh([_label(race["name"], race["members"]) for race in races], [race["peer"] for race in races])
    axes.bar_label(bars, fmt="{:.1f}x", padding=3)
    axes.axvline(1, color="#222222", linewidth=1)
    axes.margins(x=0.12, y=0.02)
    axes.tick_params("y", length=0, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _label(name: str, members: int) -> str:
    return f"{name} ({members} members)" if members > 1 else f"{name} (alone)"


def main(arguments: list[str]) -> None:
    if len(arguments) != 3:
        raise app.UsageError("give the file of rates, and the image to write")
    draw(json.loads(Path(arguments[1]).read_text("utf-8"))).savefig(arguments[2], metadata={"Date": None})


if __name__ == "__main__":
    app.run(main)
