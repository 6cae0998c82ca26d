import html
import re

import pytest

from abstain.report.drawing import Chart


@pytest.fixture
def read_page(monkeypatch):
    """The words of a page, without the cost of drawing its charts. The browser tests draw them."""
    monkeypatch.setattr(Chart, "inline", lambda chart, description: "<svg/>")

    def words(page):
        page = page if isinstance(page, str) else page.html()
        page = re.sub(r"<(style|script)>.*?</\1>|</?(bdi|span|b|code)\b[^>]*>", "", page, flags=re.DOTALL)
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())

    return words
