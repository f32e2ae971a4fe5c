import base64
import dataclasses
import html
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

import jaxnets as jn
from jaxnets import report
from jaxnets.cli.arguments import read_values
from jaxnets.cli.main import main

FIXTURES = Path(__file__).parent / "fixtures"
INPUTS = ["<script>", "$x$ 幅"]
LABELS = np.array(["_a & b", "<img src=x onerror=alert(1)>", r"$\oops$"])
RATES = (0.03, 0.3, 1e9)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The folder of a run on a table with awkward names, whose last setting diverges."""
    folder, y = tmp_path_factory.mktemp("report"), np.arange(150) % 3
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 2)) + 2 * np.eye(3, 2)[y], columns=INPUTS)
    table.assign(kind=LABELS[y]).to_csv(folder / "my <b>.csv", index=False)
    data = jn.data.load(folder / "my <b>.csv", target="kind")
    jn.train(jn.models.mlp(4), data, jn.rules.sgd(lr=jn.sweep(*RATES)), seeds=6, epochs=8, out=folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def run(stored):
    return jn.load(stored)


@pytest.fixture(scope="session")
def page(run, stored):
    return report.write(run, stored).read_text("utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())


def pictures(page):
    """The texts in each figure, by its name."""
    found = re.findall(r'<figure id="(\w+)"><img src="data:image/svg\+xml;base64,([^"]*)', page)
    return {
        name: [text.strip() for text in ElementTree.fromstring(base64.b64decode(svg)).itertext()] for name, svg in found
    }


def made_up(run, settings, seeds, *, folds=1, curves=None, assessment=None, facts=None, **columns):
    """A run like `run` at other `settings`, whose members copy its first one except in what is given."""
    record, members = run.record, len(settings) * seeds * folds
    old = record.results
    results = dataclasses.replace(
        old,
        columns={name: np.resize(columns.get(name, values[0]), members) for name, values in old.columns.items()},
        weights=[{name: np.repeat(one[:1], seeds * folds, 0) for name, one in old.weights[0].items()}] * len(settings),
        curves=curves or {name: np.repeat(curve[:1], members, 0) for name, curve in old.curves.items()},
        facts=old.facts | (facts or {}),
    )
    changes = {"settings": [record.settings[0] | one for one in settings], "swept": list(settings[0]), "folds": folds}
    return jn.Run(dataclasses.replace(record, seeds=range(seeds), results=results, assessment=assessment, **changes))


def with_classes(run, count, **changes):
    coding = run.record.coding
    task = dataclasses.replace(coding.targets.task, outputs=count)
    coding = dataclasses.replace(
        coding, targets=dataclasses.replace(coding.targets, task=task, classes=tuple(range(count)))
    )
    assessment = dataclasses.replace(run.assessment, **changes)
    return jn.Run(dataclasses.replace(run.record, coding=coding, assessment=assessment))


def test_a_browser_shows_the_page_without_errors_or_requests(page, stored):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    address, complaints, requests = (stored / "report.html").as_uri(), [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab = browser.new_page()
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda what: complaints.append(what))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(address)
        shown = tab.inner_text("body")
        assert all(text in shown for text in [*INPUTS, *LABELS, "my <b>"])
        assert tab.locator("script, b").count() == 0
        for width in (1280, 375):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            sizes = tab.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
            assert len(sizes) == len(pictures(page)) == 7
            assert all(drawn > 0 and 330 < on_screen <= width for drawn, on_screen in sizes)
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_names_stay_text_in_figures(page):
    drawn = pictures(page)
    assert {*INPUTS, *LABELS} <= set(drawn["decision_regions"])
    assert set(INPUTS) <= set(drawn["weights"])
    assert {LABELS[0], LABELS[2]} <= set(drawn["confusion"])


def test_the_conclusion_comes_first_and_holds_the_right_numbers(run, page):
    members = run.members
    lr = members.groupby("lr")[["val_error", "val_loss"]].mean().sort_values(["val_error", "val_loss"]).index[0]
    errors = 100 * members["test_error"][members["lr"] == lr]
    low, high = stats.t.interval(0.95, 5, errors.mean(), stats.sem(errors))
    first, *_ = paragraphs = report.conclusion(run).split("\n\n")
    assert f"lr={lr}, the best of 3 settings on validation data" in first
    assert f"test error is {errors.mean():.2f}% (95% interval {low:.2f}% to {high:.2f}%, over 6 seeds)" in first
    assert words(page).index(" ".join(paragraphs)) < words(page).index("Scores")
    assert "seed noise" in paragraphs[-1]
    assert "On other test examples" in paragraphs[-1]
    assert "lr=1e+09 6 of 6 0, 1, 2, 3, 4, 5" in words(page)


def test_the_command_on_the_page_replays_the_run(page, stored):
    command = shlex.split(words(page)[words(page).rindex("jaxnets train") :])
    assert read_values(command[2:]) == read_values([f"--flagfile={stored / 'config.flags'}"])


def test_the_confusion_matrix_and_the_regions_match_the_predictions(run, stored):
    x, y = jn.data.load(stored.parent / "my <b>.csv", target="kind").split("test")
    counts = np.zeros((3, 3), int)
    for text in report.confusion(run).axes[0].texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    assert (counts == confusion_matrix(y, run.predict(x))).all()

    image = report.decision_regions(run).axes[0].images[0]
    (left, right, bottom, top), regions = image.get_extent(), image.get_array()
    corners = pd.DataFrame([(left, bottom), (right, bottom), (left, top), (right, top)], columns=INPUTS)
    assert list(np.sort(LABELS)[regions[[0, 0, -1, -1], [0, -1, 0, -1]]]) == list(run.predict(corners))


def test_a_regression_gets_residuals_and_its_curve_in_its_own_units():
    x = np.linspace(10, 20, 40)[:, None]
    data = jn.data.from_arrays(x, 300 - 7 * x[:, 0] + np.sin(x[:, 0]), validation=0)
    run = jn.train("linear", data, jn.rules.sgd(lr=0.3), seeds=1, epochs=20)
    drawn, (x_test, y_test) = report.figures(run), data.split("test")
    assert set(drawn) == {"learning_curves", "predictions", "residuals", "fitted_curve", "weights"}
    predicted, residuals = drawn["residuals"].axes[0].lines[0].get_data()
    np.testing.assert_allclose(np.sort(residuals), np.sort(y_test - run.predict(x_test)), atol=1e-3)
    np.testing.assert_allclose(np.sort(predicted), np.sort(run.predict(x_test)), atol=1e-3)
    across, curve = drawn["fitted_curve"].axes[0].lines[0].get_data()
    np.testing.assert_allclose(curve, 300 - 7 * across, atol=2)
    assert "One seed gives no interval" in report.conclusion(run)


def test_learning_curves_keep_members_that_stopped_or_diverged(run):
    nan = np.nan
    losses = [
        [9, 1, *[nan] * 6],
        [9, 2, *[nan] * 6],
        [9, 3, 3, *[nan] * 5],
        [9, 8, 7, 6, 5, 4, 4, 4],
        [0, 0, *[nan] * 6],
    ]
    statuses = ["converged"] * 3 + ["max_epochs", "diverged"]
    stopping = made_up(run, [{}], 5, curves={"train_loss": np.array(losses)}, epochs=[2, 2, 3, 8, 2], status=statuses)
    whole, solid = report.learning_curves(stopping).axes[0].lines
    # The survivor alone would give 4 at the end, and leaving out the failure 2.5.
    assert whole.get_ydata().tolist() == [9, 3, 3, 3, 3, 3, 3, 3]
    assert solid.get_xdata().tolist() == [1, 2]


def test_the_sweep_shows_each_settings_validation_mean(run):
    grid = [{"lr": lr, "momentum": momentum} for lr in (0.3, 0.01, 0.1) for momentum in (0.9, 0.0)]
    swept = made_up(run, grid, 2, val_error=np.random.default_rng(0).uniform(0.1, 0.2, 12))
    means = 100 * swept.members.pivot_table("val_error", "momentum", "lr")
    np.testing.assert_allclose(report.sweep_map(swept).axes[0].images[0].get_array(), means)
    axes = report.sweep(swept).axes[0]
    np.testing.assert_allclose(axes.lines[0].get_data(), [means.columns, means.loc[0.9]])
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale()) == ("lr", "validation error (%)", "log")
    assert report.sweep(made_up(run, [{"Width": 1}, {"Width": 2}], 2)).axes[0].get_xlabel() == "Width"


def test_under_cross_validation_a_dot_is_a_seed(run):
    folded = made_up(run, [{}], 3, folds=2, test_error=[0.1, 0.3, 0.2, 0.4, 0.5, 0.5])
    np.testing.assert_allclose(report.seed_distribution(folded).axes[0].lines[0].get_xdata(), [20, 30, 50])
    assert "over 3 seeds" in report.conclusion(folded)


def test_variance_by_source_draws_each_standard_deviation(run):
    errors = np.random.default_rng(0).uniform(0.1, 0.2, (3, 5))
    varied = made_up(run, [{"vary": one} for one in ("init", "order", "init+order")], 5, test_error=errors)
    bars = report.variance_sources(varied).axes[0].patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], 100 * errors.std(1, ddof=1))
    assert report.conclusion(varied).startswith(f"With vary=init+order, the mean test error is {errors[2].mean():.2%}")


def test_the_conclusions_rivals_vary_as_its_setting_does(run):
    settings = [{"lr": lr, "vary": vary} for lr in (0.1, 0.2) for vary in ("init", "init+order")]
    errors = np.random.default_rng(0).uniform(0, 0.01, (4, 5)) + np.array([[0.1], [0.2], [0.3], [0.4]])
    said = report.conclusion(made_up(run, settings, 5, val_error=errors, test_error=errors))
    assert "lr=0.1 vary=init+order beats lr=0.2 vary=init+order" in said
    assert "Predictions still use" not in said
    assert "Predictions still use" in report.conclusion(
        made_up(run, settings, 5, val_error=errors, test_error=errors[::-1])
    )


def test_a_setting_that_was_dropped_is_not_called_best(run):
    halved = made_up(run, [{"lr": 0.1}, {"lr": 0.2}], 2, val_error=[0, 0, 0.2, 0.2], facts={"dropped": {"0": 3}})
    assert report.conclusion(halved).startswith("With lr=0.2,")


def test_seeds_that_all_agree_claim_no_interval(run):
    said = report.conclusion(made_up(run, [{}], 3, test_error=0.1))
    assert said.startswith("The test error is 10.00%, on each of 3 seeds.")
    assert "95% interval" not in said


def test_failed_seeds_are_counted_beside_the_mean(run):
    partial = made_up(run, [{}], 3, status=["converged", "diverged", "converged"], test_error=[0.1, np.nan, 0.2])
    headline = report.conclusion(partial).partition("\n")[0]
    assert re.fullmatch(r".* is 15.00% .* over 2 seeds\). That leaves out 1 of the 3 seeds, which diverged.", headline)


def test_filters_show_the_first_layer_as_images(run):
    coding = dataclasses.replace(run.record.coding, input_shape=(1, 2, 1), input_names=(), columns=None)
    record = dataclasses.replace(run.record, coding=coding)
    image = report.filters(jn.Run(record)).axes[0].images[0].get_array()
    # Of the first unit's two weights, the higher is white and the lower black.
    left, right = run.best().params["layer0"]["weight"][0, 0]
    assert image[12, [12, 36], 0].tolist() == ([255, 0] if left > right else [0, 255])


def test_a_thousand_classes_give_their_commonest_confusions(run):
    truth, predicted = np.array([[5, 999, 999, 999, 7, 7], [5, 3, 3, 3, 999, 7]])[..., None]
    axes = report.confusion(with_classes(run, 1000, targets=truth, predictions=predicted)).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["999 \u2192 3", "7 \u2192 999"]
    assert [bar.get_width() for bar in axes.patches] == [3, 1]


@pytest.mark.parametrize(("settings", "seeds"), [(1, 10_000), (10_000, 1)])
def test_ten_thousand_members_make_a_small_page(run, settings, seeds):
    random = np.random.default_rng(0)
    drawn = [{"lr": lr, "momentum": momentum} for lr, momentum in random.uniform(size=(settings, 2)).tolist()]
    errors = {f"{split}_error": random.uniform(size=10_000) for split in ("val", "test")}
    page = report.html(made_up(run, drawn if settings > 1 else [{}], seeds, **errors))
    assert len(page.encode()) < 1e6
    assert ({"sweep_lr", "sweep_momentum"} if settings > 1 else {"seed_distribution"}) <= set(pictures(page))


def test_a_run_that_all_diverged_claims_nothing(run):
    scores = {name: np.nan for name in run.record.results.columns if name.endswith(("_loss", "_error"))}
    shown = words(report.html(made_up(run, [{"lr": 5.0}, {"lr": 9.0}], 2, status="diverged", **scores)))
    assert "All 4 members diverged, so this run has no result." in shown
    assert not re.search(r"\b(best|nan)\b", shown.partition("Replay")[0])


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_older_runs_without_held_out_data_say_so(name):
    shown = words(report.html(jn.load(FIXTURES / name)))
    assert "No data was held out" in shown
    assert "older format" in shown
    assert "test error" not in shown
    assert ("data came from Python" in shown) == (name == "format2")


def test_a_model_that_a_run_only_names_is_not_imported(run, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("raise RuntimeError")
    monkeypatch.syspath_prepend(tmp_path)
    settings = [setting | {"model": "stranger:net"} for setting in run.record.settings]
    page = report.html(jn.Run(dataclasses.replace(run.record, settings=settings)))
    assert "decision regions is missing" in words(page)
    assert "--model=stranger:net" in words(page)
    assert {"confusion", "weights"} <= set(pictures(page))


def test_the_command_writes_the_same_page_and_the_tables(run, stored, page, tmp_path, capsys):
    with matplotlib.rc_context({"text.color": "red", "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        places = [f"--out={tmp_path / 'a.html'}", f"--csv={tmp_path}", f"--latex={tmp_path}"]
        assert main(["report", str(stored), *places]) == 0
        assert matplotlib.rcParams.copy() == before
    assert (tmp_path / "a.html").read_text("utf-8") == page
    assert " ".join(report.conclusion(run).split()) in " ".join(capsys.readouterr().out.split())
    means = run.members.groupby("lr")["test_error"].mean()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "statistics.csv")["mean"], means)
    assert list(pd.read_csv(tmp_path / "summary.csv")) == list(run.summary())
    assert r"val\_error" in (tmp_path / "summary.tex").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "one run directory"),
        ("{0} --cvs=a", "did you mean --csv"),
        ("{0} --csv --latex=a", "--csv has no value"),
        ("{0}/absent", "holds no run"),
        ("{0} --out={0}/members.csv", "end it in .html"),
    ],
)
def test_bad_commands_get_one_line(stored, capsys, line, message):
    assert main(["report", *line.format(stored).split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said


def test_figures_that_do_not_suit_are_refused(run):
    with pytest.raises(jn.SetupError, match="confusion"):
        report.residuals(run)
    with pytest.raises(jn.SetupError, match="did you mean val_error"):
        report.sweep(run, score="val_eror")
    with pytest.raises(jn.SetupError, match="takes a Run"):
        report.html(run.best())


def test_help_loads_neither_jax_nor_matplotlib():
    code = (
        "import sys, jaxnets.report; from jaxnets.cli.main import main; main(['report', '--help']); print(*sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--latex" in said
    assert not {"jax", "matplotlib"} & set(said)
