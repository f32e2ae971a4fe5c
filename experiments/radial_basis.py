"""A net of Gaussian units is a nearest-neighbour classifier, whose centres can be trained.

The data are three noisy spiral arms, with 300 points to train on and 3,000 to test. With a unit on every training
point and its label as the output weight, the untrained net is compared with scikit-learn's neighbours. Then nets of 9
units start from k-means, and Adam trains their centres, widths and weights. Beside them, the same starting units stay
fixed under a logistic regression.
"""

import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import jaxnets as jn
from experiments.harness import COLOURS, MARKERS, Claim, Findings, Setup, estimate, exact, launch, panels

GAMMAS = (1, 3, 10, 30, 100, 300, 1000, 3000)


def spirals(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    arm, radius = np.arange(count) % 3, random.uniform(0.1, 1, count)
    angle = 2 * np.pi * arm / 3 + 5 * radius + random.normal(0, 0.4, count)
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], arm


def experiment(setup: Setup) -> Findings:
    random, seeds = np.random.default_rng(0), setup.seeds(50, quick=16)
    (x, y), (x_test, y_test) = spirals(300, random), spirals(3000, random)
    data = jn.data.from_arrays(x, y, x_test=x_test, y_test=y_test, validation=0, scale="none")

    # Squared error leaves the outputs as plain sums of votes, and float64 keeps the faintest of those above zero.
    models = {gamma: jn.models.rbf(centres="examples", gamma=gamma) for gamma in GAMMAS}
    kernels = {
        gamma: jn.probes.untrained(model, data, loss="squared", seeds=1, precision="float64")
        for gamma, model in models.items()
    }
    voters = KNeighborsClassifier(len(x), weights=lambda distance: np.exp(-30 * distance**2)).fit(x, y)
    as_voters = np.mean(kernels[30].predict(x_test) == voters.predict(x_test))
    nearest = KNeighborsClassifier(1).fit(x, y).predict(x_test)
    as_nearest = [np.mean(net.predict(x_test) == nearest) for net in kernels.values()]

    start = jn.probes.untrained(jn.models.rbf(9), data, seeds=seeds)
    rule = jn.rules.adam(lr=0.03)
    trained = jn.train(jn.models.rbf(9), data, rule, seeds=seeds, batch_size="full", epochs=500, patience=0).best()
    seen, unseen = (jn.probes.hidden_activations(start, points)["layer0"] for points in (x, x_test))
    readout = LogisticRegression(alpha=1e-4, solver="newton-cholesky")
    fixed = np.array([1 - readout.fit(one, y).score(other, y_test) for one, other in zip(seen, unseen, strict=True)])

    figure, (left, middle, right) = panels(3, height=2.9)
    left.semilogx(GAMMAS, 100 * np.array(as_nearest), marker="o")
    left.set(title="A unit on every point", xlabel="gamma", ylabel="agreement with 1-NN (%)")
    grid = np.stack(np.meshgrid(*[np.linspace(-1.1, 1.1, 200)] * 2), -1)
    for axes, net, title in (
        (middle, kernels[300], "300 units, gamma = 300"),
        (right, trained.member(0), "9 trained units (★), seed 0"),
    ):
        regions = net.predict(grid.reshape(-1, 2)).reshape(200, 200)
        axes.imshow(regions, ListedColormap(COLOURS[:3]), alpha=0.25, origin="lower", extent=(-1.1, 1.1) * 2)
        for arm in range(3):
            axes.scatter(*x[y == arm].T, 7, COLOURS[arm], MARKERS[arm])
        axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    right.scatter(*trained.params["layer0"]["centre"][0].T, 90, "white", "*", edgecolors="black")

    error, nearest_error = estimate(trained.members["test_error"], percent=True), np.mean(nearest != y_test)
    gain = estimate(fixed - trained.members["test_error"], percent=True)
    claims = [
        Claim(
            "At gamma = 30 it agrees with distance-weighted neighbours on every test point",
            "equivalent",
            exact(as_voters, percent=True),
            as_voters == 1,
        ),
        Claim(
            "At gamma = 3,000 it agrees with the nearest neighbour on over 99%",
            "a kNN classifier",
            exact(as_nearest[-1], percent=True),
            as_nearest[-1] > 0.99,
        ),
        Claim("Training the 9 units lowers the test error, seed for seed, by", "an advantage", gain, gain.low > 0),
        Claim(
            f"9 trained units err no more than the nearest of 300 neighbours ({nearest_error:.2%})",
            "-",
            error,
            error.value <= nearest_error,
            checked=False,
        ),
    ]
    return Findings(figure, claims, ["The lectures give no task or numbers, and one output where we have three."])


if __name__ == "__main__":
    launch(experiment)
