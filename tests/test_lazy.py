import subprocess
import sys

import pytest

import abstain

FIRST_USE_IN_THREADS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import abstain

sys.setswitchinterval(1e-5)
names = ["fit", "compare", "Monitor", "score", "audit", "plan", "metrics", "calibration", "scores", "goals"]
together = threading.Barrier(len(names))

def use(name):
    together.wait()
    return getattr(abstain, name)

assert all(ThreadPoolExecutor(len(names)).map(use, names))
"""


def test_threads_may_be_the_first_to_use_the_names():
    subprocess.run([sys.executable, "-c", FIRST_USE_IN_THREADS], check=True, timeout=120)


def test_names_are_listed_before_they_are_loaded_and_a_wrong_one_is_refused():
    assert {"fit", "metrics", "InputError"} <= set(dir(abstain))
    with pytest.raises(AttributeError, match="fitt"):
        _ = abstain.fitt
