"""What a run shows, in plain words."""

import math
from collections.abc import Iterator
from typing import Any

from jaxnets.analysis import text
from jaxnets.analysis.text import SPLIT_NAMES
from jaxnets.analysis.variance import sources_of
from jaxnets.core.sizes import counted
from jaxnets.report.comparing import compare_runs
from jaxnets.report.overview import Overview, once_per_run, overview
from jaxnets.run.results import Run

Row = dict[str, Any]


def conclusion(run: Run) -> str:
    """What the run shows and what it does not, as the paragraphs that open its page."""
    return "\n\n".join(paragraphs(run))


@once_per_run
def paragraphs(run: Run) -> list[str]:
    view = overview(run)
    return [view.record.notice] * bool(view.record.notice) + _results(run, view)


def _results(run: Run, view: Overview) -> list[str]:
    if not view.has_survivors:
        return [f"{_who_failed(view)}, so this run has no result.", "A lower lr usually helps."]
    if not view.has_scores:
        return ["Without validation data, only the training loss is known before the end."]
    row = view.featured_statistics
    groups = _headline(view, row), _rivals(run, view), _sources(view), _ensemble(view, row), _limits(view, row)
    return [paragraph for paragraph in map(" ".join, groups) if paragraph]


def _who_failed(view: Overview) -> str:
    if view.diverged.all():
        return "The only member diverged" if view.diverged.size == 1 else f"All {view.diverged.size:,} members diverged"
    where = " on some fold" * (view.record.folds > 1) + " at every setting not dropped" * bool(view.dropped.any())
    return f"Every seed diverged{where}"


def _headline(view: Overview, row: Row) -> Iterator[str]:
    finished = row["seeds"] - row["failed"]
    result = f"{view.score_name(row['score'], unit=False)} is {_amount(view, row['mean'])}"
    if _is_unanimous(row):
        result += f", on each of {finished:,} seeds"
    elif finished > 1:
        low, high = (_amount(view, end) for end in view.possible(row["score"], row["mean_low"], row["mean_high"]))
        result = f"mean {result} (95% interval {low} to {high}, over {finished:,} seeds)"
    else:
        result += ", on one seed"
    chosen = f", the best of {len(view.summary):,} settings on {SPLIT_NAMES[view.choosing_split]} data"
    if "vary" in view.record.swept:
        chosen = "" if view.record.swept == ["vary"] else ", whose other options are those of the best setting"
    yield f"With {view.setting_name(view.featured)}{chosen}, the {result}." if view.is_sweep else f"The {result}."
    if row["failed"]:
        yield f"That leaves out {row['failed']:,} of the {row['seeds']:,} seeds, which diverged."


def _rivals(run: Run, view: Overview) -> Iterator[str]:
    # The same options under another `vary` are no rival, and the headline's setting must be the one compared.
    varied = [setting.get("vary") for setting in view.record.settings]
    rivals = [at for at, one in enumerate(varied) if one == varied[view.featured] and at != view.featured]
    if rivals and len(view.record.seeds) > 1:
        comparison = compare_runs([run], among=[view.featured, *rivals])
        yield comparison.sentence
        if (comparison.table["verdict"] == "b better").any() and view.judging_split != view.choosing_split:
            yield "Predictions still use the best on validation data, as choosing by the test score would flatter it."
    if elsewhere := int(view.summary["failed"].sum() - view.summary["failed"][view.featured]):
        yield f"At other settings, {counted(elsewhere, 'seed')} diverged."


def _sources(view: Overview) -> Iterator[str]:
    if "vary" not in view.record.swept:
        return
    table = view.variance()
    lone = table[(table["group"] == table["group"][view.best]) & table["share"].notna()]
    if len(lone):
        rows = lone.sort_values("std", ascending=False).itertuples()
        spreads = ", ".join(f"{row.source} {_amount(view, row.std, gap=True)}" for row in rows)
        yield f"Varied alone, each source of chance gives this standard deviation: {spreads}."


def _ensemble(view: Overview, row: Row) -> Iterator[str]:
    if row["seeds"] - row["failed"] < 2:
        return
    if not _is_unanimous(row):
        yield f"The standard deviation over seeds is {_amount(view, row['std'], gap=True)}."
    if not math.isnan(row["ensemble"]):
        name = view.score_name(row["score"], unit=False)
        who = ", where each example is answered by the members that held it out"
        who *= view.splits_differ and view.judging_split != "train"
        yield f"Averaged into one ensemble, the members have a {name} of {_amount(view, row['ensemble'])}{who}."


def _limits(view: Overview, row: Row) -> Iterator[str]:
    record, split = view.record, view.judging_split
    name = SPLIT_NAMES[split]
    if _is_unanimous(row):
        yield "Seeds that all agree give no interval, though a rarer outcome may have been missed."
    elif row["seeds"] - row["failed"] > 1:
        yield text.what_intervals_cover([sources_of(record.settings[view.featured])], record.folds)
    else:
        yield "One seed gives no interval, and cannot tell a good setting from a lucky one; train more seeds."
    if split == "train":
        yield "No data was held out, so this says how well the networks fit, and nothing of new examples."
    elif math.isnan(row["test_noise"]):
        yield f"The noise of the finite {name} set comes on top, and this run does not record enough to measure it."
    else:
        amount = f"{'at least' if view.splits_differ else 'about'} {_amount(view, row['test_noise'], gap=True)}"
        yield f"On other {name} examples the score could move by {amount} either way (95%)."
        yield "More seeds do not reduce that."
    if split == "val":
        opening = "There is no test set, and a" if record.is_finished else "A"
        yield f"{opening} validation score is optimistic, because that data helped to make choices."


def _is_unanimous(row: Row) -> bool:
    """Up to the rounding of their mean."""
    return bool(row["std"] <= 1e-12 * abs(row["mean"]))


def _amount(view: Overview, value: float, *, gap: bool = False) -> str:
    unit = "" if view.is_regression else " points" if gap else "%"
    return text.number(value, percent=not view.is_regression) + unit
