"""How often does gradient descent learn XOR, by the number of hidden units?"""

from absl import app, flags
from scipy import stats

import jaxnets as jn

_SEEDS = flags.DEFINE_integer("seeds", 1000, "Seeds at each width.")
_OUT = flags.DEFINE_string("out", None, "Where to store the run, if anywhere.")
_QUICK = flags.DEFINE_bool("quick", False, "Only widths 1 and 4, with at most 50 seeds.")


def main(_: list[str]) -> None:
    widths = jn.sweep(1, 4) if _QUICK.value else jn.sweep(1, 2, 3, 4, 8)
    run = jn.train(
        jn.models.mlp(widths, activation="sigmoid", output_activation="sigmoid", initialiser="uniform"),
        jn.data.load("xor"),
        jn.rules.sgd(lr=0.5, momentum=0.9),
        loss=jn.objectives.squared(reduction="sum"),
        seeds=min(_SEEDS.value, 50) if _QUICK.value else _SEEDS.value,
        epochs=10_000,
        patience=0,
        target_loss=0.005,
        out=_OUT.value,
    )
    print("hidden  solved [95% interval]")
    for width, members in run.members.groupby("hidden"):
        solved = stats.binomtest(int((members["status"] == "converged").sum()), len(members))
        low, high = solved.proportion_ci()
        print(f"{width:>6}  {solved.statistic:6.1%} [{low:.1%}, {high:.1%}]")


if __name__ == "__main__":
    app.run(main)
