import pytest

from abstain.study.measures import Estimate
from abstain.study.plan import plan_study
from studies import results_page
from studies.verdicts import FAILS, HOLDS, OPEN, Part, above, falls_by, verdict, within

UP, DOWN, EITHER, ALONE = Estimate(2, 1, 3), Estimate(-2, -3, -1), Estimate(1, -1, 3), Estimate(5)


def test_the_page_is_in_step_with_the_result_files():
    page = results_page.PAGE.read_text(encoding="utf-8")
    assert page.count("<!-- table:") >= 8
    assert results_page.filled(page) == page, "run: python -m studies.results_page"


@pytest.mark.parametrize("name", ["gini-cpu", "gini-saved", "doctor-cpu", "degre-cpu", "degre-saved"])
def test_a_result_file_accounts_for_every_cell_of_its_study(name):
    cells = plan_study(results_page.FOLDER / f"{name}.toml").cells
    table = results_page.load()[name].table.drop_nulls("seed")
    planned = {(cell.case.entry.name, cell.case.model_name, cell.method, cell.case.seed) for cell in cells}
    assert set(table.select("data", "model", "method", "seed").rows()) == planned


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [
        ([UP, UP, EITHER], HOLDS),
        ([UP, EITHER], OPEN),
        ([ALONE], OPEN),
        ([], OPEN),
        ([DOWN], FAILS),
        ([UP] * 9 + [DOWN], OPEN),
        ([UP] * 8 + [DOWN] * 2, FAILS),
    ],
)
def test_a_verdict_needs_intervals(estimates, expected):
    assert verdict([Part("", above(estimates)), Part("", above([UP]))]) == expected


def test_a_margin_on_both_sides():
    assert [vote for _, vote in within([UP, DOWN, EITHER, Estimate(0, -0.1, 0.1)], 0.5)] == [-1, -1, 0, 1]


def test_a_claimed_fall_fails_where_the_interval_rules_it_out():
    assert [
        vote for _, vote in falls_by([DOWN, EITHER, Estimate(-1, -4, 2), Estimate(-1, -2, -0.5)], 2.5)
    ] == [1, -1, 0, -1]


def test_a_claim_cannot_hold_while_runs_are_absent():
    assert verdict([Part("", above([UP]))], complete=False) == OPEN
