"""What was trained, on what, how its members ended, and how to train it again."""

import math
import shlex
from pathlib import PurePath

import numpy as np

from jaxnets.analysis.text import SPLIT_NAMES
from jaxnets.config.flags import UNREPLAYABLE
from jaxnets.config.settings import values_of
from jaxnets.core.sizes import counted
from jaxnets.report.overview import Overview
from jaxnets.report.sections import MOST_ROWS, Section, Table
from jaxnets.report.wording import listed

_FATES = {
    "running": "are still training",
    "converged": "converged",
    "early_stopped": "stopped early, having ceased to improve",
    "max_epochs": "reached the limit of epochs",
    "stalled": "stalled",
    "dropped": "had their setting dropped by successive halving",
    "diverged": "diverged",
}
_MOST_LINES = 200


def title(view: Overview) -> str:
    return f"{listed(values_of('model', view.record.settings), 4)} on {PurePath(view.record.data['name']).name}"


def subtitle(view: Overview) -> str:
    record = view.record
    factors = [counted(len(record.seeds), "seed")]
    factors += [counted(record.folds, "fold")] * (record.folds > 1)
    factors += [f"{counted(len(record.settings), 'setting')} of {listed(list(view.options))}"] * view.is_sweep
    times = " \u00d7 "
    return f"{counted(view.statuses.size, 'member')}: {times.join(factors)}. A member is one trained network."


def failures(view: Overview) -> Section:
    total, failed = view.statuses.size, view.diverged.sum(1)
    counts = {fate: (view.statuses == status).sum() for status, fate in _FATES.items()}
    fates = listed([f"{count:,} {fate}" for fate, count in counts.items() if count], separator="; ")
    paragraphs = [f"{'No member diverged. ' * (not failed.any())}Of {counted(total, 'member')}: {fates}."]
    if not failed.any():
        return Section("Failures", paragraphs)
    whole_seed = " Its seed's other folds are left out of the means too." * (view.record.folds > 1)
    paragraphs.append(f"A member that diverged is in no mean or ensemble.{whole_seed} A lower lr usually helps.")
    affected = int(np.count_nonzero(failed))
    worst = np.argsort(-failed, kind="stable")[: min(MOST_ROWS, affected)]
    seeds = np.repeat(view.record.seeds, view.record.folds)
    columns = {"setting": [view.setting_name(number) for number in worst]} if view.is_sweep else {}
    columns["diverged"] = [f"{failed[number]:,} of {len(seeds):,}" for number in worst]
    columns["seeds"] = [listed(np.unique(seeds[view.diverged[number]]).tolist(), 6) for number in worst]
    note = f"These are the worst {len(worst)} of {affected:,} such settings." if len(worst) < affected else ""
    return Section("Failures", paragraphs, tables=[Table(columns, note)])


def data(view: Overview) -> Section:
    record, coding = view.record, view.record.coding
    task, classes, shape = coding.targets.task, coding.targets.classes, coding.input_shape
    if view.is_regression:
        goal = f"regression of {listed(view.target_names, 6) if coding.columns else counted(task.outputs, 'number')}"
    elif task.kind == "binary" and task.outputs > 1:
        goal = f"{task.outputs:,} labels, each yes or no"
    else:
        goal = f"{len(classes):,} classes: {listed(classes, 12)}"
    if coding.sequences:
        steps = "up to " * (coding.sequences == "unequal") + counted(shape[0], "step")
        inputs = f"sequences of {steps}, with {counted(math.prod(shape[1:]), 'number')} at each"
    elif len(shape) > 1:
        inputs = " \u00d7 ".join(map(str, shape))
    else:
        inputs = counted(shape[0], "number") + f": {listed(coding.input_names, 12)}" * bool(coding.input_names)
    sizes = record.data["sizes"]
    facts = {
        "Task": goal + ", at each step" * task.per_step,
        "Inputs": inputs,
        "Examples": ", ".join(f"{sizes[split]:,} {name}" for split, name in SPLIT_NAMES.items() if split in sizes)
        + f", in the first of {record.folds} folds" * (record.folds > 1),
        "SHA-256": record.data["fingerprint"],
    }
    lines = list(coding.columns.describe()) if coding.columns else []
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more lines"]
    return Section("The data", facts=facts, lines=lines)


def replay(view: Overview) -> Section:
    record, facts = view.record, view.record.results.facts
    arguments = [line for line in record.flagfile.splitlines() if line.startswith("--")]
    if any(argument.startswith(f"--{UNREPLAYABLE}=") for argument in arguments):
        advice, command = "Its settings were made in Python, so only its script can replay it. As flags, they were:", []
    else:
        advice, command = (
            "This command trains the run again. The same flags are in its config.flags.",
            ["jaxnets", "train"],
        )
    if command and any(argument.startswith("--data=<") for argument in arguments):
        advice += " The data came from Python, so save it to a file and name that in --data."
    devices = f"{counted(facts['device_count'], 'device')} ({facts['device']})"
    described = {
        "Training": "{training_seconds:,.1f} s on {0}, and {compile_seconds:,.1f} s compiling".format(devices, **facts),
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    return Section("Replay", [advice], described, command=list(map(shlex.quote, [*command, *arguments])))
