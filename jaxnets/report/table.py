"""A run's tables, as plain text."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.analysis import text
from jaxnets.analysis.summary import best_setting
from jaxnets.analysis.text import aligned
from jaxnets.analysis.variance import sources_of, variance_by_source
from jaxnets.core.sizes import counted
from jaxnets.run.results import Run
from jaxnets.store.record import Record


def closing_table(run: Run) -> str:
    """A line for each setting: its failures, and its scores' means with their 95% intervals."""
    record = run.record
    summary, percent = run.summary(), not record.is_regression
    held_out = [split for split in ("val", "test") if split in record.data["sizes"]]
    rows = summary.to_dict("records")
    columns = _setting_columns(record)
    columns["members"] = [f"{row['members']:,}" for row in rows]
    columns["failed seeds" if record.folds > 1 else "failed"] = [f"{row['failed']:,}" for row in rows]
    columns["epochs"] = ["-" if math.isnan(row["epochs"]) else f"{row['epochs']:,.0f}" for row in rows]
    if not held_out:
        columns["train loss"] = [_interval(row, "train_loss", percent=False) for row in rows]
    for split in held_out if len(held_out) == 2 else ["train", *held_out]:
        columns[f"{split} {_error_name(record)}"] = [_interval(row, f"{split}_error", percent=percent) for row in rows]
    last = (held_out or ["train"])[-1]
    for metric in record.results.metrics:
        columns[f"{last} {metric}"] = [
            _interval(row, f"{last}_{metric}", percent=False, least=-math.inf) for row in rows
        ]

    lines = aligned(columns)
    for number in np.flatnonzero(summary["dropped"]):
        epoch = record.dropped.get(str(number))
        lines[1 + number] += " dropped" if epoch is None else f" dropped at epoch {epoch:,}"
    notes = ["Mean [95% interval] over seeds." if len(record.seeds) > 1 else "One seed gives no interval."]
    if len(record.seeds) > 1 and (record.folds > 1 or any("split" in sources_of(one) for one in record.settings)):
        notes.append(text.what_intervals_cover(map(sources_of, record.settings), record.folds))
    if (summary["failed"] < summary["seeds"]).any():
        best = best_setting(summary)
        if len(rows) > 1:
            lines[1 + best] += " *"
            notes.append(f"* Best on {'validation' if 'val' in held_out else 'training'} data.")
        notes += _ensemble_note(run, best, last)
    if failed := summary["failed"].sum():
        who = f"{failed:,} diverged" if record.folds == 1 else f"{failed:,} of the seeds diverged on a fold"
        notes.append(f"{who} and are left out of the means; a lower lr usually helps.")
    if stopped := summary["dropped"].sum():
        notes.append(f"Successive halving cut short {counted(stopped, 'setting')}, whose scores are not final.")
    if "vary" in record.swept and len(record.seeds) > 1:
        notes += ["", variance_table(run)]
    return "\n".join([*lines, "", *notes])


def variance_table(run: Run) -> str:
    """A line for each setting of a run that sweeps `vary`: the spread of its error, and its share."""
    record = run.record
    table = variance_by_source(record.results.columns, record.settings, record.folds, dropped=record.dropped)
    order = table.sort_values("group", kind="stable").index
    rows, percent = table.loc[order].to_dict("records"), not record.is_regression
    columns = {name: [cells[at] for at in order] for name, cells in _setting_columns(record).items() if name != "vary"}
    columns["source"] = [row["source"] for row in rows]
    title = f"std of {rows[0]['score'].partition('_')[0]} {_error_name(record)}"
    columns[title] = [text.interval(row["std"], row["std_low"], row["std_high"], percent=percent) for row in rows]
    for name in ("share", "of_all"):
        columns[name.replace("_", " ")] = ["-" if math.isnan(row[name]) else f"{row[name]:.0%}" for row in rows]
    note = (
        "Variance as a share of the lone sources' sum, and of all varied together. Sources interact, so these differ."
    )
    return "\n".join([*aligned(columns), "", note])


def _ensemble_note(run: Run, best: int, split: str) -> Iterator[str]:
    assessment = run.assessment
    if len(run.record.seeds) > 1 and assessment is not None and split in assessment.ensemble_errors:
        percent = not run.record.is_regression
        error = text.number(assessment.ensemble_errors[split][best], percent=percent)
        whose = "Its members" if len(run.record.settings) > 1 else "The members"
        yield f"{whose} together, as an ensemble, have {split} {f'error {error}%' if percent else f'RMSE {error}'}."


def _error_name(record: Record) -> str:
    return "RMSE" if record.is_regression else "error %"


def _setting_columns(record: Record) -> dict[str, list[str]]:
    return {name: [_value(value) for value in values] for name, values in record.settings_table().items()}


def _value(value: Any) -> str:
    return "-" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def _interval(row: dict[str, float], score: str, *, percent: bool, least: float = 0) -> str:
    mean, low, high = row[score], row[f"{score}_low"], row[f"{score}_high"]
    # Cutting an interval to the values that the score can take loses no coverage.
    ends = max(low, least if mean >= 0 else -math.inf), min(high, 1) if percent else high
    return text.interval(mean, *ends, percent=percent)
