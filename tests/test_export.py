"""Tables as CSV and LaTeX."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxnets as jn
from jaxnets.report.export import to_latex, write_csv


def read_back(frame, path):
    write_csv(frame, path)
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    labels = ["=1+1", "@x", "-2+3", " =1", "-1", "+", "é", None]
    frame = pd.DataFrame(
        {"=A1": labels, "n": [-0.1, np.nan, *[1 / 3] * 6], "yes": True, "kind": pd.Categorical(labels)}
    )
    header, *rows = read_back(frame, tmp_path / "new" / "table.csv")
    safe, numbers, truths, kinds = zip(*rows, strict=True)
    assert header == ["'=A1", "n", "yes", "kind"]
    assert safe == kinds == ("'=1+1", "'@x", "'-2+3", "' =1", "-1", "+", "é", "")
    assert (numbers[:3], truths[0]) == (("-0.1", "", repr(1 / 3)), "True")
    assert read_back(pd.DataFrame({"x": [1.5, np.nan]}), tmp_path / "lone.csv") == [["x"], ["1.5"], [""]]
    assert read_back(frame.groupby("yes")[["n"]].min(), tmp_path / "named.csv") == [["yes", "n"], ["True", "-0.1"]]
    with pytest.raises(jn.SetupError, match="cannot write"):
        write_csv(frame, tmp_path)


@given(st.lists(st.text('aé ,;"\n\r', max_size=4).map("x{}".format), min_size=1, max_size=4))
def test_csv_gives_back_any_text(tmp_path_factory, texts):
    frame = pd.DataFrame({texts[0]: texts, "n": 1})
    path = tmp_path_factory.getbasetemp() / "any.csv"
    assert read_back(frame, path) == [[texts[0], "n"], *([text, "1"] for text in texts)]


def test_latex_is_escaped():
    frame = pd.DataFrame({"a_b": ["50% & \\x", "[1]"], "p": [-1.23456e-7, np.nan], "n": [12345, 2]})
    assert to_latex(frame).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b & p & n \\",
        r"\midrule",
        r"50\% \& \textbackslash{}x & $-1.235 \times 10^{-7}$ & $12345$ \\",
        r"{[}1{]} & -- & $2$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
