"""A comparison in words."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxnets.analysis import text
from jaxnets.analysis.intervals import ALPHA
from jaxnets.core.sizes import counted

if TYPE_CHECKING:
    from jaxnets.analysis.comparison import Comparison, Contender

Row = dict[str, Any]


def cells(comparison: "Comparison") -> dict[str, list[str]]:
    """The table as it is shown, without the columns that have nothing to say."""
    rows, percent = comparison.table.to_dict("records"), comparison.percent
    columns = {
        "B": [row["b"] for row in rows],
        "failed A:B": [f"{row['failed_a']:,}:{row['failed_b']:,}" for row in rows],
        "mean A": [text.number(row["mean_a"], percent=percent) for row in rows],
        "mean B": [text.number(row["mean_b"], percent=percent) for row in rows],
        "A - B [95% interval]": [
            text.interval(row["difference"], row["difference_low"], row["difference_high"], percent=percent)
            for row in rows
        ],
        f"{_split(comparison.score)}-set noise": [text.number(row["test_noise"], percent=percent) for row in rows],
        "P(A beats B)": [f"{row['a_beats_b']:.2f}" for row in rows],
        "corrected p" if comparison.tests > 1 else "p": [_or_dash(row["p_corrected"], ".2g") for row in rows],
        "p of failures": [_or_dash(row["p_failures_corrected"], ".2g") for row in rows],
        "seeds needed": [_or_dash(row["seeds_needed"], ",.0f") for row in rows],
        "verdict": [row["verdict"].replace("a b", "A b").replace("b b", "B b") for row in rows],
    }
    return {title: texts for title, texts in columns.items() if title == "B" or not set(texts) <= {"-", "0:0"}}


def table_lines(comparison: "Comparison") -> list[str]:
    better = "higher" if comparison.higher_is_better else "lower"
    scores = f"Scores are {_measure(comparison)}{' in %' * comparison.percent}; {better} is better."
    lines = text.aligned(cells(comparison), left=["B", "verdict"])
    return [f"A is {comparison.table['a'].iloc[0]}. {scores}", "", *map(str.rstrip, lines)]


def notes(
    table: pd.DataFrame,
    a: "Contender",
    others: Sequence["Contender"],
    score: str,
    folds: int,
    tests: int,
    *,
    picked: bool,
) -> Iterator[str]:
    """What the numbers cover, and all that was left out of them."""
    everyone, split = [a, *others], _split(score)
    yield from _pairing_notes(table, a, others)
    yield text.what_intervals_cover((one.sources for one in everyone), folds)
    splits_vary = {"split" in one.sources for one in everyone}
    if len(splits_vary) > 1:
        yield "Only some of these vary the split, so their difference includes the luck of the others' fixed split."
    if table["test_noise"].notna().any():
        at_least = " Or more, if they also trained other members." * (folds > 1 or True in splits_vary)
        yield f"On other {split} examples the difference could move by the {split}-set noise (95%).{at_least}"
    elif split != "training":
        yield f"The noise of the finite {split} set is not known for this score and these runs."
    if split != "test":
        yield f"Scores on {split} data are optimistic, because that data shaped the networks."
    if tests > 1:
        why = ", counting every pair that might have been picked" * picked
        yield f"Verdicts and p are corrected for {tests:,} tests (Holm){why}; intervals are not."
    if table[["failed_a", "failed_b"]].any(axis=None):
        yield "Means leave out failed seeds and any partners. Failures lose in P(A beats B), and have their own test."
    if (table["difference_low"] == table["difference_high"]).any():
        yield "Where every seed gave the same difference, the interval has no width and p rests on the signs alone."
    if stopped := sum(one.dropped for one in everyone):
        yield f"Successive halving cut short {counted(stopped, 'setting')}, whose scores are not final or tested."


def _pairing_notes(table: pd.DataFrame, a: "Contender", others: Sequence["Contender"]) -> Iterator[str]:
    paired = table[table["paired"]]
    if len(paired):
        counts = " or ".join(f"{count:,}" for count in sorted(set(paired["seeds_a"])))
        yield f"Paired by seed, on {counts} shared seed{'s' * (counts != '1')}."
    if len(unpaired := table["b"][~table["paired"]]):
        whom = unpaired.iloc[0] if len(unpaired) == 1 else f"{len(unpaired):,} others"
        yield f"Unpaired (Welch) against {whom}, for want of shared seeds."
    unused: dict[Contender, np.ndarray] = {}
    for other in (others[at] for at in paired.index if others[at].seeds != a.seeds):
        for one, partner in ((a, other), (other, a)):
            unused[one] = unused.get(one, False) | ~np.isin(one.seeds, partner.seeds)
    if unused:
        lone = np.concatenate([np.asarray(one.scores)[mask] for one, mask in unused.items()])
        failed = (~np.isfinite(lone)).sum()
        yield f"{counted(len(lone), 'seed')} had no partner and went unused, of which {failed:,} failed."


def sentence(comparison: "Comparison") -> str:
    rows = comparison.table.to_dict("records")
    return _of_one(comparison, rows[0]) if len(rows) == 1 else _of_many(comparison, rows)


def _of_one(comparison: "Comparison", row: Row) -> str:
    measure, verdict = _measure(comparison), row["verdict"]
    both = f"{row['a']} and {row['b']}"
    if verdict == "cut short":
        return f"Successive halving cut training short, so {both} cannot be compared fairly."
    a_leads = (row["difference"] > 0) == comparison.higher_is_better
    first, second = "ab" if verdict == "a better" or (verdict != "b better" and a_leads) else "ba"
    failures = " against ".join(f"{row[f'failed_{side}']:,} of {row[f'seeds_{side}']:,}" for side in (first, second))
    failing = f", and failed on {failures} seeds" if row["failed_a"] or row["failed_b"] else ""
    each_failed = f" ({row['failed_a']:,} and {row['failed_b']:,} seeds failed)" if failing else ""
    if verdict != "unsettled" and not row["p_corrected"] <= ALPHA:
        return f"{row[first]} is more reliable than {row[second]}: it failed on {failures} seeds."
    if _outcome(row) == "all failed":
        return f"Every seed of {row['b']} failed, so it has no {measure} to compare with that of {row['a']}."
    if math.isnan(row["p"]):
        return f"Too few seeds finished{each_failed} to tell {both} apart; each needs at least two."
    if row["difference"] == 0:
        return f"No difference in {measure} is shown between {both}: their means are equal{each_failed}."

    ends = sorted(math.copysign(1, row["difference"]) * row[f"difference_{end}"] + 0.0 for end in ("low", "high"))
    low, high = (text.number(end, percent=comparison.percent) for end in ends)
    gap = f"{_amount(comparison, abs(row['difference']))} (95% interval over seeds {low} to {high})"
    if verdict == "trade-off":
        lead = f"{row[first]} has better {measure} than {row[second]} by {gap}"
        return f"{lead} when it finishes, but failed on {failures} seeds."
    noise = f"the noise of the finite {_split(comparison.score)} set ({_amount(comparison, row['test_noise'])})"
    is_within_noise = abs(row["difference"]) <= row["test_noise"]
    if verdict != "unsettled":
        caveat = f", but that is within {noise}, so it may not hold on new data" * is_within_noise
        return f"{row[first]} beats {row[second]} on {measure} by {gap}{failing}{caveat}."
    corrected = ", allowing for many comparisons" * (comparison.tests > 1)
    return (
        f"No difference in {measure} is shown between {both}{corrected}: {row[first]} leads by {gap}{failing}, "
        f"and a gap of that size would take about {counted(row['seeds_needed'], 'seed')} each to settle"
        f"{f', though it would still be within {noise}' * is_within_noise}."
    )


def _of_many(comparison: "Comparison", rows: list[Row]) -> str:
    def among(verdict: str) -> list[Row]:
        return [row for row in rows if _outcome(row) == verdict]

    def named(some: list[Row]) -> str:
        if len(some) == len(rows) > 2:
            return f"the {len(rows):,} others"
        return " and ".join(row["b"] for row in some) if len(some) <= 2 else f"{len(some):,} others"

    clauses = []
    if beaten := among("a better"):
        scored = [row for row in beaten if row["p_corrected"] <= ALPHA]
        close = sum(abs(row["difference"]) <= row["test_noise"] for row in scored)
        how_many = f"{close:,} " * (len(beaten) > 1)
        remarks = [f"{how_many}by less than the noise of the finite {_split(comparison.score)} set"] * bool(close)
        remarks += [f"{len(beaten) - len(scored):,} " * (len(beaten) > 1) + "by failing less often"] * (
            len(scored) < len(beaten)
        )
        clauses.append(f"beats {named(beaten)}" + f" ({', '.join(remarks)})" * bool(remarks))
    phrases = {
        "b better": "loses to {}",
        "trade-off": "trades score against failures with {}",
        "unsettled": "cannot be told from {} with these seeds",
        "too few": "cannot be compared with {}, as too few seeds finished",
        "all failed": "has no score to beat in {}, where every seed failed",
        "cut short": "cannot be fairly compared with {}, as successive halving cut training short",
    }
    clauses += [phrase.format(named(some)) for verdict, phrase in phrases.items() if (some := among(verdict))]
    listed = clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
    failed = max(rows, key=lambda row: row["failed_a"])
    failing = f" (which failed on {failed['failed_a']:,} of {failed['seeds_a']:,} seeds)" * bool(failed["failed_a"])
    return f"On {_measure(comparison)}, {rows[0]['a']}{failing} {listed}."


def _outcome(row: Row) -> str:
    """The verdict; but a pair without scores to test is not unsettled for being close."""
    if row["verdict"] != "unsettled" or not math.isnan(row["p"]):
        return row["verdict"]
    return "all failed" if row["failed_b"] == row["seeds_b"] else "too few"


def _split(score: str) -> str:
    return text.SPLIT_NAMES[score.partition("_")[0]]


def _measure(comparison: "Comparison") -> str:
    return text.score_name(comparison.score, percent=comparison.percent)


def _amount(comparison: "Comparison", value: float) -> str:
    return text.number(value, percent=comparison.percent) + " points" * comparison.percent


def _or_dash(value: float, form: str) -> str:
    return format(value, form) if math.isfinite(value) else "-"
