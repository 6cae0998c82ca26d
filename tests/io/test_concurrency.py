"""Reading from several threads, and after a fork."""

import multiprocessing
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import abstain
from abstain import InputError
from tests.io.samples import LABELS, LOGITS, assert_is_sample, frame


def test_threads_read_every_format_at_once_and_leave_no_trace(tmp_path):
    torch = pytest.importorskip("torch")
    frame().write_csv(tmp_path / "p.csv")
    frame().write_parquet(tmp_path / "p.parquet")
    np.savez(tmp_path / "p.npz", logits=LOGITS, labels=LABELS)
    torch.save({"logits": LOGITS, "labels": LABELS}, tmp_path / "p.pt", _use_new_zipfile_serialization=False)
    from_numpy_1 = (tmp_path / "p.pt").read_bytes().replace(b"numpy._core.", b"numpy.core.")
    (tmp_path / "old.pt").write_bytes(from_numpy_1)
    files = sorted(tmp_path.iterdir())
    for path in files:
        abstain.read(path)
    with torch.serialization.safe_globals([np.ndarray]), ThreadPoolExecutor(6) as pool:
        before = list(warnings.filters), set(torch.serialization.get_safe_globals())
        for data in pool.map(abstain.read, sorted(files * 4)):
            assert_is_sample(data)
        assert (warnings.filters, set(torch.serialization.get_safe_globals())) == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore::abstain.AbstainWarning")
def test_a_forked_child_decides_and_is_told_why_it_cannot_read(tmp_path):
    frame().write_csv(tmp_path / "p.csv")
    data = abstain.read(tmp_path / "p.csv")
    policy = abstain.fit(data, coverage=0.8, score="msp")

    def work():
        decisions = policy.apply(data)
        for with_polars in (
            lambda: abstain.read(tmp_path / "p.csv"),
            lambda: abstain.io.write_decisions(decisions, tmp_path / "d.csv"),
            decisions.to_frame,
        ):
            with pytest.raises(InputError, match=r"forked.*spawn"):
                with_polars()

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
