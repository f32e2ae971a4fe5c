"""Pairing, verdicts and their wording, on made-up runs. SciPy is the oracle."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scored_runs import NAN, STORED, made_up, normal

import jaxnets as jn
from jaxnets.analysis import differences
from jaxnets.analysis.scores import direction
from jaxnets.api.comparing import compare
from jaxnets.cli.main import main
from jaxnets.report.table import closing_table


@pytest.mark.parametrize(("first_seed", "note"), [(0, "Paired by seed"), (100, "Unpaired (Welch)")])
def test_two_runs_are_paired_only_if_they_share_seeds(first_seed, note):
    a, b = 0.01 * normal(2, 12) + [[0.11], [0.1]]
    comparison = compare(made_up([a]), made_up([b], first_seed=first_seed))
    row = comparison.table.iloc[0]
    test = stats.ttest_ind(a, b, equal_var=False) if first_seed else stats.ttest_rel(a, b)
    expected = [test.pvalue, *test.confidence_interval(), np.mean(a < (b[:, None] if first_seed else b))]
    assert row[["p_corrected", "difference_low", "difference_high", "a_beats_b"]].tolist() == pytest.approx(expected)
    assert note in str(comparison)


def test_overlapping_runs_pair_by_number_and_count_what_is_left_over():
    scores = 0.3 + 0.01 * normal(10)
    comparison = compare(made_up([[NAN, 0.9, *scores]]), made_up([[*(scores + 0.1), 0.0]], first_seed=2))
    assert comparison.table.loc[0, ["seeds_a", "difference"]].tolist() == pytest.approx([10, -0.1])
    assert "3 seeds had no partner and went unused, of which 1 failed" in str(comparison)


def test_each_run_is_represented_by_its_best_on_validation():
    noise = 0.01 * normal(2, 8)
    run = made_up(np.add(noise, [[0.1], [0.4]]), val=np.add(noise, [[0.3], [0.2]]))
    comparison = compare({"new": run, "old": made_up([noise[0] + 0.2])})
    assert comparison.sentence.startswith("old beats new (lr=2) on test error by ")
    assert len(compare(run, run, every_setting=True).table) == 3


def test_an_ensemble_stands_for_its_own_setting():
    run = jn.load(STORED)
    wide, deep = run.ensembles()
    assert compare(wide, deep).table.equals(compare(run, against="hidden=4").table)


def test_the_correction_is_holms_and_allows_for_picking_a():
    np.testing.assert_allclose(
        differences.holm(np.array([0.04, NAN, 0.01, 0.011, 0.6]), 4), [0.08, NAN, 0.04, 0.04, 0.6]
    )
    run = made_up(0.01 * normal(5, 10) + [[0.1], [0.11], [0.12], [0.13], [0.2]])
    for comparison, tests in [(compare(run), 10), (compare(run, against="lr=3"), 4)]:
        assert comparison.table["p_corrected"].min() == pytest.approx(tests * comparison.table["p"].min())


@pytest.mark.parametrize("is_paired", [True, False])
def test_the_seeds_needed_find_the_difference_four_times_in_five(is_paired):
    (seeds,) = differences.seeds_needed(np.array([0.8]), np.array([2.0]), 0.01, np.array([is_paired]))
    a, b = normal(2, 4000, int(seeds))
    assert 0.78 < np.mean((stats.ttest_rel if is_paired else stats.ttest_ind)(a + 0.8, b, axis=1).pvalue < 0.01) < 0.84


@pytest.mark.parametrize("first_seed", [0, 100])
@pytest.mark.parametrize(
    ("failures", "lead", "verdict", "words"),
    [
        (0, 0.1, "a better", "run 1 beats run 2"),
        (2, 0.1, "trade-off", "when it finishes, but failed on 2 of 20 against 0 of 20"),
        (10, 0, "b better", "run 2 is more reliable than run 1"),
        (20, 0.1, "b better", "run 2 is more reliable than run 1"),
    ],
)
def test_lucky_survivors_never_win(first_seed, failures, lead, verdict, words):
    b = 0.3 + 0.01 * normal(20)
    a = np.where(np.arange(20) < failures, NAN, b - lead)
    comparison = compare(made_up([a]), made_up([b], first_seed=first_seed))
    row = comparison.table.iloc[0]
    assert (row["verdict"], row["failed_a"]) == (verdict, failures)
    assert words in comparison.sentence
    if lead:
        assert row["a_beats_b"] == pytest.approx(1 - failures / 20)
    if failures:
        fisher = stats.fisher_exact([[failures, 20 - failures], [0, 20]])
        assert row["p_failures"] == pytest.approx((fisher if first_seed else stats.binomtest(0, failures)).pvalue)


def test_three_seeds_that_agree_exactly_prove_nothing():
    mistakes = np.array([[3, 7, 11], [4, 8, 12]], np.float32)
    row = compare(made_up(mistakes / 360)).table.iloc[0]
    assert row[["p", "verdict", "seeds_needed"]].tolist() == [0.25, "unsettled", 6]


def test_a_gap_within_the_test_sets_noise_is_called_so():
    units = 1.0 * np.array([np.arange(100) < 10, (np.arange(100) >= 5) & (np.arange(100) < 16)])
    run = made_up(0.001 * normal(2, 20) + [[0.1], [0.11]], units=units)
    comparison = compare(run)
    assert comparison.table["test_noise"][0] == pytest.approx(stats.t.ppf(0.975, 99) * stats.sem(units[0] - units[1]))
    assert "lr=1 beats lr=2" in comparison.sentence
    assert "within the noise of the finite test set" in comparison.sentence
    assert "as an ensemble, have test error 1.23%" in closing_table(run)
    # Other seeds drew other test examples, which cannot be lined up.
    apart = [made_up([[0.1, 0.2]], first_seed=at, settings=[{"vary": "split"}], units=units[:1]) for at in (0, 2)]
    assert compare(*apart).table["test_noise"].isna().all()


def test_a_metric_may_be_better_when_higher():
    errors = 0.01 * normal(2, 10) + [[0.1], [0.2]]
    run = made_up(errors, **{f"{split}_{name}": 1 - errors for split in ("val", "test") for name in ("f1", "mine")})
    by_error = compare(run).table.iloc[0]
    for comparison in (compare(run, score="f1"), compare(run, score="mine", higher_is_better=True)):
        row = comparison.table.iloc[0]
        assert row[["verdict", "a_beats_b"]].tolist() == ["a better", 1]
        assert row["difference_low"] == pytest.approx(-by_error["difference_high"])
    assert run.statistics(score="f1", best_of=10)["best_of_n"][0] == 1 - errors[0].min()
    names = ["test_brier_score_loss", "test_d2_absolute_error_score", "test_brier_score", "test_neg_log_loss"]
    assert [direction(name) for name in names] == [1, -1, 0, 0]


PAIR = [[0.1, 0.2], [0.2, 0.4]]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: compare(made_up(PAIR), made_up(PAIR, fingerprint="other")), "different data"),
        (lambda: compare(made_up(PAIR, settings=[{"loss": "squared"}, {"loss": "map"}]), score="loss"), "not compar"),
        (lambda: compare(made_up(PAIR[:1])), "one setting"),
        (lambda: compare(), "nothing to compare"),
        (lambda: compare(0.5, 0.6), "cannot compare a float"),
        (lambda: compare(made_up(PAIR), score="test_eror"), "did you mean test_error"),
        (lambda: compare(STORED, score="test_error"), "no test_error scores"),
        (lambda: compare(made_up(PAIR, test_mine=PAIR), score="mine"), "which way is better"),
        (lambda: compare(made_up(PAIR), against="lr=7"), "names none"),
        (lambda: compare(STORED, jn.load(STORED).best().at(np.array([0]))), "whole setting"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(use, message):
    with pytest.raises(jn.SetupError, match=message):
        use()


def test_the_command_prints_a_sentence_or_strict_json(capsys, tmp_path):
    assert main(["compare", str(STORED), f"--out={tmp_path / 'table.csv'}"]) == 0
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert main(["compare", "--json", str(STORED)]) == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert found["sentence"] == last_line
    (row,) = found["comparisons"]
    means = pd.read_csv(STORED / "members.csv").groupby("hidden")["train_error"].mean()
    assert (row["difference"], row["test_noise"]) == (pytest.approx(means["3x2"] - means["4"]), None)
    assert pd.read_csv(tmp_path / "table.csv")["difference"][0] == row["difference"]
    for args, message in [([], "needs a run"), ([str(STORED), "--jsn"], "did you mean --json"), (["no"], "holds no")]:
        assert main(["compare", *args]) == 2
        assert message in capsys.readouterr().err


def test_a_setting_whose_seeds_all_failed_is_not_called_a_close_rival():
    close, lost = [[0.1, 0.2, 0.3], [0.2, 0.1, 0.4]], [NAN] * 3
    told, rest = compare(made_up([*close, lost])).sentence.split(" with these seeds")
    assert " and " not in told
    assert "where every seed failed" in rest
    assert compare(made_up([close[0], lost])).sentence.startswith("Every seed of")
