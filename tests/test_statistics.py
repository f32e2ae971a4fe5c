"""Estimates, intervals and false alarms, on made-up runs. SciPy, brute force and simulation are the oracles."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scored_runs import NAN, made_up, normal

import jaxnets as jn
from jaxnets.analysis import differences, intervals, sampling
from jaxnets.analysis.statistics import expected_best
from jaxnets.analysis.summary import best_setting
from jaxnets.api.comparing import compare
from jaxnets.report.table import closing_table

# Of the 1,000 seeds of configs/xor.flags, with momentum.
XOR_ERRORS = np.repeat([0, 0.25, 0.5], [850, 9, 141])
CENTRES = {intervals.mean: 0, intervals.median: 0, intervals.interquartile_mean: 0, intervals.standard_deviation: 1}

samples = st.lists(st.integers(0, 100).map(lambda count: count / 100), min_size=5, max_size=12)


def covered(estimate, truth):
    return np.mean((estimate.low <= truth) & (truth <= estimate.high))


def is_rare(alarms):
    """No more often than one time in twenty, within binomial noise."""
    return stats.binomtest(int(np.sum(alarms)), len(alarms), 0.05, alternative="greater").pvalue > 0.001


@pytest.mark.parametrize("seeds", [5, 20, 100])
def test_intervals_cover_normal_scores_as_often_as_they_claim(seeds):
    a, b = normal(2, 10_000, seeds)
    found = {estimate.__name__: covered(estimate(a), truth) for estimate, truth in CENTRES.items()}
    found["paired"] = covered(differences.paired(a + 1, a + b).difference, 1)
    found["unpaired"] = covered(differences.unpaired(a + 1, 2 * b).difference, 1)
    assert all(0.93 <= share <= 0.97 for share in found.values()), found


def test_four_seeds_give_no_interval_for_the_interquartile_mean():
    np.testing.assert_array_equal(intervals.interquartile_mean(np.array([[1.0, 2, 2, 9]])), [[2], [NAN], [NAN]])


@pytest.mark.parametrize(("seeds", "documented"), [(5, 0.56), (20, 0.945), (100, 0.94)])
def test_the_means_interval_covers_less_on_two_peaks(seeds, documented):
    errors = np.random.default_rng(seeds).choice(XOR_ERRORS, (10_000, seeds))
    assert covered(intervals.mean(errors), XOR_ERRORS.mean()) == pytest.approx(documented, abs=0.015)
    # Exactly, over every count of successes.
    hits = np.arange(seeds + 1)
    _, low, high = intervals.proportion(hits / seeds, seeds)
    assert stats.binom.pmf(hits, seeds, 0.85) @ ((low <= 0.85) & (high >= 0.85)) > 0.93


@pytest.mark.parametrize("seeds", [5, 20, 100])
@pytest.mark.parametrize("test", [differences.paired, differences.unpaired])
def test_equal_settings_rarely_differ(test, seeds):
    assert is_rare(test(*normal(2, 4000, seeds)).p <= 0.05)
    assert is_rare(test(*np.random.default_rng(seeds).choice(XOR_ERRORS, (2, 4000, seeds))).p <= 0.05)


@pytest.mark.parametrize(
    ("shapes", "failing"), [([(1, 5), (1, 5)], 0), ([(1, 20), (1, 20)], 0.2), ([(10, 10)], 0), ([(8, 10), (1, 10)], 0)]
)
def test_compare_rarely_finds_a_difference_even_after_picking_the_best(shapes, failing):
    """Validation and test scores are the same here, so picking on one picks all of the other's luck."""
    random = np.random.default_rng(0)

    def draw(shape):
        return np.where(random.random(shape) < failing, NAN, random.normal(0.1, 0.01, shape))

    tables = [
        compare(*(made_up(draw(shape), first_seed=100 * at) for at, shape in enumerate(shapes))).table
        for _ in range(100)
    ]
    assert is_rare([(table["verdict"] != "unsettled").any() for table in tables])


@given(samples)
def test_estimates_agree_with_scipy_and_leave_out_failures(values):
    row = np.array([[NAN, *values, np.inf]])
    expected = [np.mean(values), np.median(values), stats.trim_mean(values, 0.25), np.std(values, ddof=1)]
    np.testing.assert_allclose([estimate(row).value[0] for estimate in CENTRES], expected, atol=1e-12)
    for estimate in CENTRES:
        np.testing.assert_allclose(estimate(row), estimate(np.array([values])), atol=1e-7)
    wilson = stats.binomtest(hits := sum(value < 0.5 for value in values), len(values)).proportion_ci(method="wilson")
    np.testing.assert_allclose(intervals.proportion(np.array(hits / len(values)), len(values))[1:], wilson, atol=1e-12)


@pytest.mark.parametrize("scores", [[NAN], [0.1], [NAN, NAN], [0.1, NAN], [0.1] * 12])
def test_too_few_or_equal_scores_give_no_warning_and_no_verdict(scores):
    run = made_up([scores, scores])
    row = run.statistics().iloc[0]
    assert row["failed"] == np.isnan(scores).sum()
    assert np.isnan(row["mean_low"]) == (len(scores) < 12)
    comparison = compare(run)
    assert comparison.table["verdict"].tolist() == ["unsettled"]
    assert "nan" not in f"{comparison} {comparison.to_json()} {closing_table(run)}".lower()


@given(samples, st.integers(1, 5), st.integers(0, 3), st.randoms(use_true_random=False))
def test_the_expected_best_is_the_mean_over_every_choice_of_seeds(values, n, failures, random):
    seeds = list(zip(random.sample(range(99), len(values)), values, strict=True)) + [(np.inf, NAN)] * failures
    expected = np.nanmean([min(chosen)[1] for chosen in itertools.combinations(seeds, n)])
    costs, scores = np.array(seeds).T[:, None]
    assert expected_best(scores, [costs], n)[0] == pytest.approx(expected)


def test_the_test_set_does_not_choose_the_best_of_n():
    assert made_up([[0.1, 0.2, 0.9]], val=[[0.3, 0.2, 0.1]]).statistics()["best_of_n"][0] == 0.9


def test_a_seed_is_the_mean_of_its_folds_and_fails_with_any():
    run = made_up([[[0.1, 0.3], [0.2, 0.6], [0.0, NAN]]])
    row = run.summary().iloc[0]
    expected = stats.ttest_1samp([0.2, 0.4], 0).confidence_interval()
    assert row[["members", "seeds", "failed"]].tolist() == [6, 3, 1]
    assert row[["test_error_low", "test_error_high"]].tolist() == pytest.approx(expected)
    assert "over 2 fixed folds" in closing_table(run)


def test_success_counts_failures_and_not_local_minima():
    errors = [[np.float32(0.1), 0.2, 0.001, NAN]]
    assert made_up(errors).statistics()["success"][0] == 0.75
    assert made_up(errors).statistics(threshold=0.1)["success"][0] == 0.5
    status = ["converged", "max_epochs", "converged", "diverged"]
    for setting, share in [({"target_loss": 0.01}, 0.5), ({"target_loss": 0.01, "tolerance": 1e-9}, 0.25)]:
        assert made_up(errors, settings=[setting], status=status).statistics()["success"][0] == share


def test_a_dropped_setting_is_never_best_and_is_said_to_be_cut_short():
    run = made_up(0.01 * normal(2, 10) + [[0.1], [0.5]], dropped={"0": 7})
    assert best_setting(run.summary()) == 1
    assert closing_table(run).splitlines()[1].endswith("dropped at epoch 7")
    assert compare(run).table[["a", "verdict"]].values.tolist() == [["lr=2", "cut short"]]


@pytest.mark.parametrize("regression", [False, True])
def test_the_test_sets_noise_covers_the_error_on_new_examples(regression):
    """Units are groups of one to five examples that are alike, and B is A with a little more error."""
    random = np.random.default_rng(0)
    weights = random.integers(1, 6, 400).astype(float)
    hardness = random.random((3000, 400))
    a, b = (weights * (scale * hardness if regression else hardness < scale) for scale in (0.2, 0.3))
    power, truths = (0.5, np.sqrt([0.1, 0.15])) if regression else (1, [0.2, 0.3])
    error_a, error_b = ((errors.sum(1) / weights.sum()) ** power for errors in (a, b))
    of_a, of_b = (sampling.influences(errors, weights, regression=regression) for errors in (a, b))
    for found, effects, truth in [
        (error_a, of_a, truths[0]),
        (error_a - error_b, sampling.paired_influences(of_a, of_b), truths[0] - truths[1]),
    ]:
        assert 0.93 <= covered(intervals.around(found, sampling.noise(effects, regression=regression)), truth) <= 0.97


def test_the_ensemble_and_the_noise_stand_apart_from_the_mean():
    units = np.array([np.arange(100) < 20, np.zeros(100), [NAN] * 100])
    table = made_up([[0.2, 0.2], [0, 0], [NAN, NAN]], units=units).statistics()
    binomial = stats.t.ppf(0.975, 99) * stats.sem(units[0])
    unseen = stats.binomtest(0, 100, alternative="less").proportion_ci().high
    np.testing.assert_allclose(table["test_noise"], [binomial, unseen, NAN])
    assert table.loc[0, ["mean", "ensemble"]].tolist() == [0.2, 0.0123]
    assert made_up([[0.2]], units=units[:1]).statistics(score="loss")[["ensemble", "test_noise"]].isna().all(axis=None)


def test_variance_is_shared_out_within_each_group():
    sources = ["init", "order", "init+order"]
    settings = [{"lr": lr, "vary": vary} for vary in sources for lr in (1, 2)]
    run = made_up(0.5 + np.outer([3, 1, 1, 1, 4, 2], [-0.01, 0, 0.01]), settings=settings)
    table = run.variance()
    np.testing.assert_allclose(table["std"], [0.03, 0.01, 0.01, 0.01, 0.04, 0.02])
    np.testing.assert_allclose(table["share"], [0.9, 0.5, 0.1, 0.5, NAN, NAN])
    np.testing.assert_allclose(table["of_all"], [9 / 16, 1 / 4, 1 / 16, 1 / 4, 1, 1])
    assert ["90%", "56%"] in [line.split()[-2:] for line in closing_table(run).splitlines()]


def test_summaries_do_not_wait_for_scipy_stats_nor_help_for_jax():
    program = (
        "import sys, numpy as np, jaxnets.cli.compare; print('jax' in sys.modules);"
        "from jaxnets.analysis import comparison, statistics, summary;"
        "summary.summarise({'status': np.array(['', '']), 'epochs': np.ones(2)}, 1);"
        "print('scipy.stats' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "False"]


def test_the_floor_on_noise_is_only_for_variances_that_rest_on_few_units():
    errors = np.array([0.2 + 0.01 * normal(1, 50)[0], np.eye(50)[0] * 0.01])
    found = sampling.noise(sampling.influences(errors, np.ones(50), regression=False), regression=False)
    np.testing.assert_allclose(found, [stats.t.ppf(0.975, 49) * stats.sem(errors[0]), 1 - 0.05 ** (1 / 50)])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda run: run.statistics(best_of=3), "at most 2"),
        (lambda run: run.statistics(threshold="5%"), "finite number"),
        (lambda run: run.variance(), "does not sweep vary"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(use, message):
    with pytest.raises(jn.SetupError, match=message):
        use(made_up([[0.1, 0.2], [0.2, 0.4]]))
