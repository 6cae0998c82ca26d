import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import abstain
from abstain.kernels import machine_code

SCORE = """
import sys, abstain
def score():
    return round(abstain.score(abstain.Predictions(logits=[[2, 1, 0]]))[0], 6)
"""
FORK_WHILE_COMPILING = """
import os, signal, threading, time
if hasattr(os, "fork"):
    compiling = threading.Thread(target=score)
    compiling.start()
    while compiling.is_alive() and "numba" not in sys.modules:
        time.sleep(0.01)
    if not os.fork():
        signal.alarm(200)
        os._exit(0 if score() == 0.334759 else 1)
    assert os.wait()[1] == 0
"""


def python(script, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def msp():
    return abstain.score(abstain.Predictions(logits=[[2, 1, 0]]))


def test_a_warm_process_does_not_start_numba():
    msp()
    assert python(SCORE + "print(score(), 'numba' in sys.modules)") == ["0.334759", "False"]


def test_a_cold_start_with_nowhere_to_write_a_fork_in_mid_compile_and_numbas_jit_off(tmp_path):
    package = tmp_path / "abstain"
    shutil.copytree(Path(abstain.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder should be stops root too, as permissions do not.
    blocked = package / "kernels" / "__pycache__"
    blocked.touch()
    printed = python(
        SCORE + FORK_WHILE_COMPILING + "print(score(), 'numba' in sys.modules, abstain.__file__)",
        PYTHONPATH=tmp_path,
        HOME=blocked,
        XDG_CACHE_HOME=blocked,
        ABSTAIN_CACHE_DIR="",
        NUMBA_DISABLE_JIT=1,
    )
    assert printed == ["0.334759", "True", str(package / "__init__.py")]
    assert not list(tmp_path.rglob("*.code"))


@pytest.fixture
def restart(monkeypatch):
    """Scores as a new process would, and says whether that meant compiling."""
    msp()
    code, compiled = machine_code._object_code("float64", False), []
    monkeypatch.setattr(machine_code, "_compile", lambda *variant: compiled.append(variant) or (code, True))

    def score():
        compiled.clear()
        monkeypatch.setattr(machine_code, "_loaded", {})
        np.testing.assert_allclose(msp(), 0.334759, atol=1e-6)
        return bool(compiled)

    return score


def test_damaged_code_is_compiled_again(restart, monkeypatch, tmp_path):
    monkeypatch.setenv("ABSTAIN_CACHE_DIR", str(tmp_path))
    assert [restart(), restart()] == [True, False]
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert [restart(), restart()] == [True, False]


def test_a_read_only_install_keeps_its_code_in_the_users_cache(restart, monkeypatch, tmp_path):
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(machine_code, "_SOURCES", tmp_path)
    monkeypatch.delenv("ABSTAIN_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert [restart(), restart()] == [True, False]
    assert len(list(tmp_path.glob("cache/abstain/*.code"))) == 1


def test_other_sources_or_another_processor_mean_other_code(monkeypatch, tmp_path):
    fingerprint = machine_code._fingerprint.__wrapped__
    monkeypatch.setattr(machine_code, "_SOURCES", tmp_path)
    (tmp_path / "lanes.py").write_text("one")
    before = fingerprint()
    (tmp_path / "lanes.py").write_text("two")
    edited = fingerprint()
    monkeypatch.setattr(machine_code, "_host", lambda: ("aarch64", "neoverse-n1", ""))
    assert len({before, edited, fingerprint()}) == 3
