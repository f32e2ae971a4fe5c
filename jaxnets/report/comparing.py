"""Chooses which settings of which runs are compared, and compares them."""

import dataclasses
from collections.abc import Mapping, Sequence

import pandas as pd

from jaxnets.analysis.comparison import Comparison, Contender, compare_contenders
from jaxnets.analysis.scores import choose_score
from jaxnets.analysis.summary import best_setting
from jaxnets.core.errors import SetupError
from jaxnets.report import contenders
from jaxnets.report.contenders import Entry
from jaxnets.run.results import Run


def compare_runs(
    runs: Mapping[str, Run | Entry] | Sequence[Run | Entry],
    score: str | None = None,
    *,
    against: str | None = None,
    every_setting: bool = False,
    higher_is_better: bool | None = None,
    among: Sequence[int] = (),
) -> Comparison:
    """Compare one run's settings, or each run's best on validation data. `jaxnets.compare` explains the options.

    `among` keeps only those settings of one run, and makes the first of them A.
    """
    named = runs if isinstance(runs, Mapping) else {f"run {place}": run for place, run in enumerate(runs, 1)}
    entries = {name: one if isinstance(one, Entry) else Entry(one) for name, one in named.items()}
    if not entries:
        raise SetupError("there is nothing to compare; give a run that sweeps something, or two runs")
    contenders.require_same_data({name: entry.run for name, entry in entries.items()})
    records = [entry.run.record for entry in entries.values()]
    # A run in progress has fewer scores to choose from.
    for record in sorted(records, key=lambda one: one.is_finished):
        score = choose_score(record.results.columns, score)
    assert score is not None

    field: list[Contender] = []
    summaries, settings, choices = [], [], []
    is_one_run = all(record is records[0] for record in records) and bool(records[0].swept)
    for (name, entry), record in zip(entries.items(), records, strict=True):
        summary = entry.run.summary()
        if kept := list(among) if entry.setting is None else [entry.setting]:
            summary = summary.loc[kept]
        picks_best = len(entries) > 1 and not every_setting
        choices += [len(summary)] if picks_best else [1] * len(summary)
        summary = summary.loc[[best_setting(summary)]] if picks_best else summary
        shown = "" if is_one_run and (len(entries) == 1 or not isinstance(runs, Mapping)) else name
        field += contenders.contenders(entry.run, shown, list(summary.index), score, summary["dropped"])
        settings += [(record, number) for number in summary.index]
        summaries.append(summary.assign(failed=summary["failed"] / summary["seeds"]))
    if len(field) < 2:
        raise SetupError("this run has one setting, so there is nothing to compare; give a second run, or sweep a flag")
    if score.partition("_")[2] == "loss":
        contenders.require_same_loss(settings)
    if not contenders.share_units(records):
        field = [dataclasses.replace(one, influences=None) for one in field]

    if against is not None:
        first = _place_of(against, [one.name for one in field])
        pairs = choices[first] * (sum(choices) - choices[first])
    else:
        keeps_order = bool(among) or len(entries) == len(field) == 2
        first = 0 if keeps_order else best_setting(pd.concat(summaries, ignore_index=True))
        pairs = (sum(choices) ** 2 - sum(count**2 for count in choices)) // 2
    comparison = compare_contenders(
        field.pop(first),
        field,
        score,
        higher_is_better=higher_is_better,
        regression=records[0].is_regression,
        folds=records[0].folds,
        possible_pairs=pairs,
    )
    return dataclasses.replace(comparison, is_provisional=not all(record.is_finished for record in records))


def _place_of(wanted: str, names: list[str]) -> int:
    """By its whole name, or by any of its words that no other has, such as `lr=0.1` or its directory."""

    def words(name: str) -> set[str]:
        return {word.strip("()").rstrip("/") for word in name.replace(",", " ").split()}

    wanted = str(wanted)
    matches = [place for place, name in enumerate(names) if words(wanted) <= words(name)]
    if wanted in names or len(matches) == 1:
        return names.index(wanted) if wanted in names else matches[0]
    if matches:
        raise SetupError(f"against={wanted} fits {len(matches):,} settings; name one, as in '{names[matches[0]]}'")
    raise SetupError(f"against={wanted} names none of those compared; name one, as in '{names[0]}'")
