import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import abstain
from abstain.kernels import threads

LOGITS = np.random.default_rng(0).standard_normal((150_000, 10), dtype=np.float32)


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ABSTAIN_THREADS", "3")


def entropy(temperature):
    return abstain.score(abstain.Predictions(logits=LOGITS), "entropy", temperature=temperature)


def test_users_threads_get_their_own_results():
    temperatures = [1, 2, 3, 4] * 4
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(entropy, temperatures))
    np.testing.assert_array_equal(together, [entropy(temperature) for temperature in temperatures])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_threads_are_scoring_can_score():
    expected, done = entropy(1), threading.Event()

    def keep_scoring():
        while not done.is_set():
            entropy(2)

    def check():
        os._exit(0 if np.array_equal(entropy(1), expected) else 1)

    busy = threading.Thread(target=keep_scoring)
    busy.start()
    children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(4)]
    try:
        for child in children:
            child.start()
    finally:
        done.set()
        busy.join()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4


def test_tasks_run_at_once_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=60)
    assert threads.run_all([lambda n=n: (meeting.wait(), n)[1] for n in range(3)]) == [0, 1, 2]


def test_a_failure_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run_all([lambda n=n: 1 / (n - 5) for n in range(9)])


def test_the_caller_works_alone_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = entropy(1)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    np.testing.assert_array_equal(entropy(1), expected)


def test_a_small_input_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threading, "Thread", None)
    assert threads.map_rows(lambda start, stop: (start, stop), 1000, 10) == [(0, 1000)]


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert threads.thread_count() == 3
    monkeypatch.setenv("ABSTAIN_THREADS", "many")
    assert threads.thread_count() == 5


def test_a_cached_property_of_one_object_does_not_wait_for_anothers():
    meeting = threading.Barrier(2, timeout=60)

    class Slow:
        @threads.cached_property
        def place(self):
            return meeting.wait()

    objects = [Slow(), Slow()]
    places = threads.run_all([lambda each=each: each.place for each in objects])
    assert sorted(places) == [0, 1]
    assert [each.place for each in objects] == places
