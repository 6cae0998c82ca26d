from concurrent.futures import ThreadPoolExecutor

import pytest

from abstain.errors import AbstainWarning, collected_warnings, warn


def test_collecting_warnings_leaves_other_threads_and_later_ones_alone():
    with pytest.warns(AbstainWarning) as shown:  # noqa: PT031
        with collected_warnings() as messages, ThreadPoolExecutor(1) as pool:
            warn("here")
            pool.submit(warn, "elsewhere").result()
        warn("later")
    assert messages == ["here"]
    assert [str(each.message) for each in shown] == ["elsewhere", "later"]
