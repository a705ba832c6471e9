"""Several people at one run."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.support.evidence import FIT, TRUTH
from tests.support.reviews import fill, other_than
from tests.support.tables import read_csv, read_summary
from tfr_dist import open_run
from tfr_dist.runs.claims import alone
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.tab import Tab
from tfr_dist.runtime.paths import Location

NAMES = "one", "two", "=three"


@pytest.fixture
def seat(tfr):
    """Each person has a review of their own, as another process would."""
    tfr(*FIT)
    with ExitStack() as stack:
        yield lambda name: Tab(stack.enter_context(closing(Desk(open_run("run"), name))))


def shown(tab):
    return tab.state()["row"]


def test_people_get_different_rows_but_for_a_few_that_measure_their_agreement(seat, tfr):
    tabs, seen = {name: seat(name) for name in NAMES}, []
    for _ in range(20):
        rows = {name: shown(tab) for name, tab in tabs.items()}
        assert len({row["id"] for row in rows.values()}) == 3
        for name, row in rows.items():
            is_odd = (name, row["kind"]) == ("one", "shared")
            assert row["kind"] != "shared" or "guess" not in row
            tabs[name].answer(row["row"], other_than(TRUTH[row["id"]]) if is_odd else TRUTH[row["id"]])
            seen += [(name, row["id"], row["kind"])] * (row["kind"] != "recheck")
    firsts = {key: name for name, key, kind in seen if kind != "shared"}
    assert len(firsts) == len(seen) - 6
    assert "On 6 rows that two have answered, they agree on 66.7%" in tfr("update", "run")
    assert open_run("run").answers().set_index("id").person.to_dict() == firsts
    assert "'=three" in set(read_csv("run/review/answers.csv").person)
    conflicts = read_csv("run/conflicts.csv")
    assert (len(conflicts), conflicts.answers.str.contains("(one)", regex=False).all()) == (2, True)
    fill("run/conflicts.csv", TRUTH)
    tfr("update", "run")
    assert not Path("run/conflicts.csv").exists()
    assert read_summary("run")["reviewers"]["shared"] == 6


def racing(seat, monkeypatch, first="one"):
    """Two people who are shown one row, as when a claim has run out, and answer it differently."""
    monkeypatch.setattr("tfr_dist.runs.claims.CLAIM_SECONDS", 0)
    tabs = seat(first), seat("two")
    row, same = map(shown, tabs)
    assert row == same
    labels = TRUTH[row["id"]], other_than(TRUTH[row["id"]])
    for tab, label in zip(tabs, labels, strict=True):
        tab.answer(row["row"], label)
    return tabs, labels


@pytest.mark.slow
def test_a_second_answer_to_a_row_replaces_nothing(seat, monkeypatch):
    _, labels = racing(seat, monkeypatch)
    assert open_run("run").update()["update"]["conflicts"] == 1
    assert (
        read_csv("run/conflicts.csv").answers[0] == f"{labels[1]} (two) / {labels[0]} (one, counts for now)"
    )


@pytest.mark.slow
@pytest.mark.parametrize("who", [0, 1])
def test_an_undo_takes_back_only_ones_own_answer(seat, monkeypatch, who):
    tabs, labels = racing(seat, monkeypatch)
    tabs[who].undo()
    review = open_run("run")
    assert review.answers()[["label", "person"]].to_numpy().tolist() == [[labels[1 - who], NAMES[1 - who]]]
    assert review.update()["update"]["conflicts"] == 0


def test_entries_written_at_once_give_every_process_the_same_answers(seat, monkeypatch):
    reviews = [open_run("run") for _ in NAMES]
    with monkeypatch.context() as patch:
        patch.setattr("tfr_dist.review.answers.Answers.refresh", lambda _: False)
        for review, name, label in zip(reviews, NAMES, ("billing", "delivery", "fault"), strict=True):
            review._answers.give({0: label}, person=name, is_blind=True)
    assert len({review.answers().label[0] for review in [*reviews, open_run("run")]}) == 1
    assert len(reviews[0]._answers.conflicts[0]) == 2


@pytest.mark.slow
def test_in_python_another_persons_answer_is_a_conflict_until_it_is_settled(seat):
    review = open_run("run")
    for name, label, counts in [
        ("one", "fault", "fault"),
        ("two", "billing", "fault"),
        ("three", "delivery", "fault"),
        ("two", "billing", "billing"),
    ]:
        review.answer({"chat-0": label}, person=name)
        assert review.answers().label[0] == counts


@pytest.mark.slow
def test_updates_take_turns_and_a_dead_ones_lock_is_broken(seat):
    lock = Location.of("run/review/.lock")
    with ThreadPoolExecutor(1) as pool:
        with alone(lock):
            held, update = json.loads(lock.read_bytes()), pool.submit(open_run("run").update)
            time.sleep(0.5)
            assert "update" not in read_summary("run")
        update.result()
    lock.write_bytes(json.dumps(held | {"host": "gone", "updated": 0}).encode())
    open_run("run").update()
    assert not lock.exists()


@pytest.mark.slow
def test_a_bad_name_is_refused(seat, tfr):
    tfr("review", "run", "--as", " ", refused="--as must be a name")


@pytest.mark.slow
def test_three_at_once_and_one_killed_lose_nothing(tfr):
    tfr(*FIT)

    def work(name, process):
        address = next(line.strip() for line in process.stdout if "http://" in line)
        base, token = address.split("/?token=")

        def call(path, content=None):
            headers = {"X-Token": token, "Content-Type": "application/json"}
            with urlopen(Request(base + path, content and json.dumps(content).encode(), headers)) as reply:
                return json.load(reply)["row"]

        row, given = call("/state"), []
        for turn in range(25):
            if (name, turn) == ("two", 12):
                ThreadPoolExecutor(1).submit(call, f"/answer/{row['row']}", {"label": TRUTH[row["id"]]})
                time.sleep(0.003)
                process.kill()
                return given
            given.append((name, row["row"], TRUTH[row["id"]]))
            row = call(f"/answer/{row['row']}", {"label": given[-1][2]})
        process.terminate()
        return given

    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        command = [sys.executable, "-m", "tfr_dist", "review", "run", "--as"]
        processes = [
            stack.enter_context(subprocess.Popen([*command, name], stdout=subprocess.PIPE, text=True))
            for name in NAMES
        ]
        for process in processes:
            stack.callback(process.kill)
        given = {own for some in pool.map(work, NAMES, processes) for own in some}
        assert [process.wait(60) for process in processes] == [0, -9, 0]
    review = open_run("run")
    changes = review.update()["update"]
    log = review._answers
    kept = {
        (own.person, row, own.label)
        for row in log.history
        for own in [*log.history[row], *log.seconds.get(row, ())]
    }
    assert given <= kept
    assert len(kept - given) <= 1
    assert (changes["withdrawn"], changes["conflicts"]) == (0, 0)
    assert len(review.answers()) >= len(given) - 6


@pytest.mark.slow
def test_a_page_without_a_name_keeps_off_the_others_rows_and_overwrites_none(seat, monkeypatch):
    assert shown(seat("three"))["id"] != shown(seat(None))["id"]
    racing(seat, monkeypatch, None)
    assert open_run("run").update()["update"]["conflicts"] == 1


@pytest.mark.slow
def test_a_sheet_does_not_replace_what_a_person_has_answered_since(seat, tfr):
    tfr("audit", "run", "--rows", "10")
    (tab := seat("one")).choose("audit")
    ids = []
    for _ in range(2):
        ids.append((row := shown(tab))["id"])
        tab.answer(row["row"], TRUTH[row["id"]])
    fill("run/audit.csv", TRUTH.mask(TRUTH.index == ids[0], TRUTH.map(other_than)))
    tfr("update", "run")
    kept = open_run("run").answers().set_index("id").loc[ids]
    assert (kept.label.tolist(), kept.person.tolist()) == (TRUTH[ids].tolist(), ["one", "one"])
    assert read_csv("run/conflicts.csv").id.tolist() == ids[:1]
