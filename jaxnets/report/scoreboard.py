"""The tables of a report: in brief for reading, and in full for export."""

from typing import Any

import pandas as pd

from jaxnets.analysis import text
from jaxnets.analysis.text import SPLIT_NAMES
from jaxnets.report.comparing import compare_runs
from jaxnets.report.overview import Overview, overview
from jaxnets.report.sections import MOST_ROWS, Table
from jaxnets.run.results import Run


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """`summary` and `statistics`, with a row for each setting; and `comparison` and `variance`, if they apply."""
    view = overview(run)
    found = {"summary": run.summary(), "statistics": run.statistics(view.judging_score)}
    if "vary" in view.record.swept:
        found["variance"] = run.variance(view.judging_score)
    if view.has_rivals:
        found["comparison"] = compare_runs([run]).table
    return found


def settings(view: Overview) -> Table:
    """The best settings, with each score that matters."""
    shown, record = view.ranking[:MOST_ROWS], view.record
    rows = view.summary.iloc[shown].to_dict("records")
    columns = {"setting": [view.setting_name(number) for number in shown]} if view.is_sweep else {}
    splits = dict.fromkeys([view.judging_split, view.choosing_split, *(() if view.is_sweep else ["train"])])
    scores = [f"{split}_error" for split in splits] + ["train_loss"] * (view.judging_split == "train")
    for score in scores + [f"{view.judging_split}_{metric}" for metric in record.results.metrics]:
        columns[view.score_name(score)] = [_interval(view, row, score, score) for row in rows]
    columns["failed seeds"] = [f"{row['failed']:,} of {row['seeds']:,}" for row in rows]
    columns["epochs"] = ["-" if pd.isna(row["epochs"]) else f"{row['epochs']:,.0f}" for row in rows]
    if view.dropped[shown].any():
        columns["dropped at epoch"] = [str(record.dropped.get(str(number), "-")) for number in shown]
    note = "Mean [95% interval] over seeds." if len(record.seeds) > 1 else ""
    if view.is_sweep and view.has_scores:
        order = f"fewest failures first, then lowest {SPLIT_NAMES[view.choosing_split]} error"
        note += f" {view.some_settings(len(shown))}: {order}."
        note += " Those that successive halving dropped come after the rest." * bool(view.dropped.any())
    return Table(columns, note.strip(), leads_with_best=view.has_rivals and view.has_scores)


def featured_in_detail(view: Overview) -> Table:
    row = view.featured_statistics
    score, chooser = row["score"], SPLIT_NAMES[view.choosing_split]
    names = {
        "median": "median",
        "iqm": "interquartile mean",
        "std": "standard deviation",
        "best_of_n": f"best of {row['best_of']} on {chooser} data",
        "ensemble": "ensemble",
    }
    cells = {name: _interval(view, row, column, score) for column, name in names.items() if pd.notna(row[column])}
    if view.record.settings[view.featured].get("target_loss"):
        ends = (row[f"success{end}"] for end in ("", "_low", "_high"))
        cells["reached target_loss (%)"] = text.interval(*ends, percent=True)
    subject = view.setting_name(view.featured) if view.is_sweep else "over seeds"
    return Table({subject: list(cells), view.score_name(score): list(cells.values())})


def _interval(view: Overview, row: dict[str, Any], column: str, score: str) -> str:
    ends = view.possible(score, *(row.get(f"{column}_{end}", float("nan")) for end in ("low", "high")))
    return text.interval(row[column], *ends, percent=view.scale(score) == 100)
