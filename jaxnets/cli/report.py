"""`jaxnets report`."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

import jaxnets
from jaxnets.cli.arguments import read_flags
from jaxnets.config import trust
from jaxnets.core.errors import SetupError

_FLAGS = {
    "out": "the page's file; else DIR/report.html",
    "csv": "a folder to write the tables to, as CSV",
    "latex": "a folder to write the tables to, as LaTeX",
    "model": "the run's own module:factory, named again so that the page may import it for pictures",
    "loss": "likewise, its own module:function",
}


def usage() -> str:
    lines = ["jaxnets report DIR [flags]", "", "Prints what a run shows, and writes one HTML page to share.", ""]
    return "\n".join(lines + [f"  --{name:<8} {meaning}" for name, meaning in _FLAGS.items()])


def run(args: Sequence[str]) -> None:
    directories, values = read_flags("report", args, _FLAGS)
    if len(directories) != 1:
        raise SetupError(f"report takes one run directory, not {len(directories)}; give the --out of a training")
    if empty := [name for name, value in values.items() if not value]:
        raise SetupError(f"--{empty[0]} has no value; give {_FLAGS[empty[0]]}")
    (directory,) = directories
    out = values.get("out", directory)
    trust.refuse_link(out, directories)

    from jaxnets import report
    from jaxnets.report import export, scoreboard
    from jaxnets.report.overview import overview

    jaxnets.enable_compilation_cache()
    stored = jaxnets.load(directory, model=values.get("model"), loss=values.get("loss"))
    width = min(100, shutil.get_terminal_size().columns)
    print(scoreboard.settings(overview(stored)))
    for paragraph in report.conclusion(stored).split("\n\n"):
        print(f"\n{textwrap.fill(paragraph, width, break_on_hyphens=False, break_long_words=False)}")
    print(f"\nWrote {report.write(stored, out)}")
    writers = {"csv": (export.write_csv, "csv"), "latex": (export.write_latex, "tex")}
    if wanted := [flag for flag in writers if flag in values]:
        for name, table in report.tables(stored).items():
            for flag in wanted:
                write, suffix = writers[flag]
                trust.refuse_link(file := Path(values[flag], f"{name}.{suffix}"), directories)
                write(table, file)
                print(f"Wrote {file}")
