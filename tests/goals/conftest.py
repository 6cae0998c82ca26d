import pytest

from abstain.errors import NotCertifiable
from abstain.goals import shortfall


@pytest.fixture
def terse_refusals(monkeypatch):
    """Simulations refuse thousands of times; explaining each refusal would take most of their time."""
    monkeypatch.setattr(shortfall, "refusal", lambda *_, **__: NotCertifiable("refused"))
    monkeypatch.setattr(shortfall, "cell_lack", lambda *_: "refused")
