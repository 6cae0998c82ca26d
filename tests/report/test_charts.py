from xml.etree import ElementTree

import numpy as np
import pytest

import abstain
from abstain.report import charts, fit_report
from abstain.report.charts import Axis, Box, Curve, Estimate, Mark
from tests.support import simulated_arrays

NAMES = ["<b>&</b>", "a'] + 1 + ['\\", "bell\x07\ud800\uffff", "constructor", "a.b[0]", "😀" * 40, " "]
SHOWN = {"<b>&</b>", "a'] + 1 + ['\\", "bell\\x07\\ud800\\uffff", "constructor", "a.b[0]", "(blank)"}


def texts(chart):
    return [each.text for each in ElementTree.fromstring(chart.svg()).findall(".//{*}text")]


def every_kind():
    axis, marks = Axis(NAMES[1]), [Mark(NAMES[2], x=0.5)]
    return [
        charts.curves([Curve(name, [0, 1], [0, n]) for n, name in enumerate(NAMES)], axis, axis, marks=marks),
        charts.histograms([0, 1, 2], {name: [1, 2] for name in NAMES}, axis, axis),
        charts.intervals(
            [Estimate(name, 1, 0, np.inf, name) for name in NAMES], axis, marks=marks, title=NAMES[2]
        ),
        charts.boxes([Box.of(name, [0, 1, np.nan]) for name in NAMES], axis),
        charts.bars([Estimate("all", 1, series=name) for name in NAMES], axis),
    ]


def test_any_name_stays_text_in_valid_charts():
    kinds = every_kind()
    for chart in kinds:
        assert set(texts(chart)) >= SHOWN
    figure = charts.panels(kinds[1:3])
    figure.altair.to_dict(validate=True)
    assert texts(figure).count("constructor") == 2


def test_long_names_that_look_alike_keep_their_own_rows():
    names = [f"{'x' * 30}{n}{'y' * 30}" for n in range(3)]
    shown = texts(charts.intervals([Estimate(name, 1) for name in names], Axis("value")))
    assert len({text for text in shown if text.startswith("xxx")}) == 3


def test_runs_become_a_mean_with_a_band():
    curve = Curve.across("a", [0, 1], [[0, 2], [2, 6]])
    assert np.array([curve.y, curve.low, curve.high]).tolist() == [[1, 4], [0, 2], [2, 6]]
    assert Box.of("a", range(9)) == Box("a", 0, 2, 4, 6, 8)


@pytest.mark.parametrize(("ending", "start"), [("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_report_saves_its_charts(ending, start, tmp_path):
    data = abstain.Predictions(logits=simulated_arrays(8, 2)[0])
    report = fit_report(abstain.fit(data, coverage=0.5), data)
    files = report.save_charts(tmp_path / "figures", ending)
    assert tmp_path / "figures" / f"score_histogram.{ending}" in files
    assert all(file.read_bytes().startswith(start) for file in files)


def test_another_ending_is_refused(tmp_path):
    with pytest.raises(abstain.InputError, match=r"\.svg, \.png or \.pdf"):
        charts.bars([Estimate("a", 1)], Axis("n")).save(tmp_path / "chart.jpg")


def test_an_icon_array_gives_each_case_one_square():
    runs = charts.icon_array([(17, "red"), (0, "green"), (983, "blue")]).altair.layer[0].data["values"]
    squares = [(run["y"], x, run["colour"]) for run in runs for x in range(int(run["x"]), int(run["x2"]))]
    assert len({square[:2] for square in squares}) == 1000
    assert [square[2] for square in squares] == ["red"] * 17 + ["blue"] * 983
