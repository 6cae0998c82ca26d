import json

import numpy as np
import pytest

import abstain
from tests.support import simulated_arrays


@pytest.fixture
def saved(tmp_path):
    def save(name, **arrays):
        np.savez(tmp_path / name, **arrays)
        return tmp_path / name

    return save


def test_the_table_goes_to_standard_output_and_the_warning_to_standard_error(cli, saved):
    logits, labels = simulated_arrays(300)
    result = cli("compare", saved("rows.npz", logits=logits, labels=labels))
    assert result.status == 0
    for expected in ("300 labelled rows", "pnorm*", "baseline", "before calibration", "needs an ensemble"):
        assert expected in result.out
    assert "voids the guarantee" in result.err


def test_json_is_the_librarys_result(cli, saved):
    logits, labels = simulated_arrays(300)
    path = saved("rows.npz", logits=logits, labels=labels)
    result = cli("compare", path, "--json", "--score", "beta", "--seed", 3, "--folds", 3)
    expected = abstain.compare(abstain.read(path), "beta", seed=3, folds=3).to_dict()
    assert json.loads(result.out) == {"warnings": []} | expected


def test_several_files_are_an_ensemble(cli, saved):
    logits, labels = simulated_arrays(300, members=2)
    files = [saved(f"{member}.npz", logits=logits[member], labels=labels) for member in range(2)]
    found = json.loads(cli("compare", *files, "--json", "--score", "variance", "--weights", "0,1").out)
    assert found["accuracy"] == pytest.approx(np.mean(logits[1].argmax(axis=1) == labels))
    assert {score["name"] for score in found["scores"]} == {"msp", "variance"}


def test_the_outside_files_own_labels_are_passed_over(cli, saved):
    logits, labels = simulated_arrays(300)
    outside = saved("outside.npz", logits=logits / 9, labels=labels + 50)
    result = cli(
        "compare", saved("rows.npz", logits=logits, labels=labels), "--outside", outside, "--score", "gini"
    )
    assert (result.status, "outside.npz" in result.err) == (0, True)
    assert all(column in result.out for column in ("AUROC 1/5", "AUROC 1/3", "FRR95 1/2"))


def test_no_labels_is_bad_input(cli, saved):
    result = cli("compare", saved("rows.npz", logits=simulated_arrays(20)[0]))
    assert (result.status, result.out) == (2, "")
    assert "--labels" in result.err
