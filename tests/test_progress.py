from abstain import progress


def test_only_unfinished_work_is_reported_and_only_when_asked(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", 0)
    assert list(progress.track("ab", "Hidden")) == ["a", "b"]
    with progress.showing():
        list(progress.track("ab", "Letters"))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Letters: 1 of 2, about ")
