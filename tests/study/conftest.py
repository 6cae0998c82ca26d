import pytest


@pytest.fixture(autouse=True)
def _data_beside_the_study_file(monkeypatch):
    monkeypatch.delenv("ABSTAIN_DATA", raising=False)
