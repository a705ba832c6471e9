from types import SimpleNamespace

from tfr_dist.runtime import progress


def test_a_log_is_told_now_and_then_how_long_a_stage_will_take(capsys, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with progress.showing_progress() as display:
        for stage, total in (("Reading", 2), ("Embedding documents", 20)):
            display.begin(stage, total)
            for _ in range(total):
                clock.now += 5
                display.advance()
    assert capsys.readouterr().err.splitlines() == [
        "Reading ...",
        "Embedding documents ...",
        "Embedding documents: 10%, about 0:01:30 left",
        "Embedding documents: 70%, about 0:00:30 left",
    ]
