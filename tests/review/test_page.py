"""The review page's server. test_browser.py has the page itself."""

from functools import partial

import numpy as np
import pytest

from tests.support.reviews import CLASSES, other_than
from tfr_dist import open_run
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.numbers import Numbers
from tfr_dist.review.learning import Origin
from tfr_dist.runs.page.desk import Desk, Keys
from tfr_dist.runs.page.server import make_app

HOME = "http://127.0.0.1:8000"


@pytest.fixture
def client(run):
    desk = Desk(open_run(run))
    own = make_app(desk, "secret").test_client()
    yield lambda method, path, json=None, **headers: own.open(
        path, method=method, json=json, base_url=HOME, headers={"X-Token": "secret"} | headers
    )
    desk.close()


def answer(client, state, truth):
    row = state["row"]
    return client("POST", f"/answer/{row['row']}", {"label": truth[row["id"]]}).json


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Token": ""},
        {"X-Token": "sécret"},
        {"Host": "site.example:8000"},
        {"Origin": "http://site.example"},
        {"Host": "localhost.site.example"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
    ],
)
def test_a_request_without_the_token_or_from_elsewhere_is_refused(client, run, headers):
    row = client("GET", "/state").json["row"]["row"]
    assert client("GET", "/state", **headers).status_code == 403
    assert client("POST", f"/answer/{row}", {"label": CLASSES[0]}, **headers).status_code == 403
    assert open_run(run).answers().empty


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000", "localhost"])
def test_a_forwarded_port_is_admitted(client, host):
    assert client("POST", "/undo", Host=host, Origin=f"http://{host}").status_code == 200


def test_the_page_needs_its_token_and_may_load_nothing(client):
    assert client("GET", "/").status_code == 403
    assert "default-src 'none'" in client("GET", "/?token=secret").headers["Content-Security-Policy"]


def test_audit_rows_come_without_a_guess_between_useful_ones(client, truth, run):
    state, rows = client("GET", "/state").json, []
    for _ in range(30):
        rows.append(state["row"])
        assert client("GET", f"/why/{rows[-1]['row']}").status_code == (
            409 if rows[-1]["kind"] == "audit" else 200
        )
        state = answer(client, state, truth)
    assert [row["kind"] for row in rows[:4]] == ["audit", "useful", "audit", "useful"]
    assert all(("guess" in row) == (row["kind"] != "audit") for row in rows)
    assert set(open_run(run).answers().id) == {row["id"] for row in rows}
    assert client("GET", "/progress").json["accuracy"]["low"] is not None


def test_undo_takes_back_answers_and_skips_in_turn(client, truth, run):
    first = client("GET", "/state").json
    second = answer(client, first, truth)
    third = client("POST", f"/skip/{second['row']['row']}").json
    assert third["row"]["row"] not in (first["row"]["row"], second["row"]["row"])
    assert client("POST", "/undo").json["row"]["row"] == second["row"]["row"]
    assert len(open_run(run).answers()) == 1
    assert client("POST", "/undo").json == first
    assert open_run(run).answers().empty


def test_undoing_a_second_look_leaves_the_answer_in_doubt(client, truth, run):
    review = open_run(run)
    slip = review.predictions().set_index("id").confidence.idxmax()
    review.answer({slip: other_than(truth[slip])})
    answer(client, client("GET", "/state").json, truth)
    assert client("GET", "/progress").json["doubtful"] == 1
    row = client("POST", "/mix/recheck").json["row"]
    client("POST", f"/answer/{row['row']}", {"label": row["answer"]})
    assert review.to_recheck().empty
    assert review._answers.origins[row["row"]] == Origin.PICKED
    client("POST", "/undo")
    assert review.to_recheck().id.tolist() == [slip]


def test_an_answer_for_a_row_that_is_no_longer_shown_is_refused(client, truth):
    first = client("GET", "/state").json
    answer(client, first, truth)
    assert "another tab" in answer(client, first, truth)["error"]


def test_undo_takes_back_only_the_tabs_own_answer(client, truth, run):
    other = partial(client, **{"X-Tab": "other"})
    mine = client("GET", "/state").json
    assert other("GET", "/state").json["row"] == mine["row"]
    answer(client, mine, truth)
    assert "another tab" in answer(other, mine, truth)["error"]
    theirs = other("GET", "/state").json
    assert theirs["last"] is None
    answer(other, theirs, truth)
    assert client("POST", "/undo").json["row"] == mine["row"]
    assert client("POST", "/undo").json["last"] is None
    assert open_run(run).answers().id.tolist() == [theirs["row"]["id"]]


def test_undo_spares_an_answer_that_was_changed_elsewhere(client, truth, run):
    state = client("GET", "/state").json
    answer(client, state, truth)
    corrected = {state["row"]["id"]: other_than(truth[state["row"]["id"]])}
    open_run(run).answer(corrected)
    assert "not undone" in client("POST", "/undo").json["error"]
    assert dict(open_run(run).answers().to_numpy()) == corrected


def test_each_answer_has_the_origin_of_its_row(client, truth, run):
    audited = client("GET", "/state").json
    useful = answer(client, audited, truth)
    # An audit draws the row while the tab shows it with the model's guess.
    open_run(run).audit(400, seed=0)
    answer(client, useful, truth)
    origins = {audited["row"]["row"]: Origin.AUDIT, useful["row"]["row"]: Origin.SUGGESTED}
    assert open_run(run)._answers.origins == origins


def test_a_drawn_row_with_an_answer_from_a_file_is_asked_again_blind(client, truth, run):
    row, review = client("GET", "/state").json["row"], open_run(run)
    picked = other_than(truth[row["id"]])
    review._answers.give({row["row"]: picked}, "mine.csv", Origin.PICKED)
    state = client("POST", "/mix/audit").json
    assert state["row"] == row
    for step, expected in (
        (lambda: answer(client, state, truth), (truth[row["id"]], Origin.AUDIT)),
        (lambda: client("POST", "/undo"), (picked, Origin.PICKED)),
    ):
        step()
        now = open_run(run)._answers
        assert (now.labels[row["row"]], now.origins[row["row"]]) == expected
    assert client("GET", "/state").json["row"] == row


def test_a_skipped_audit_row_returns_ever_later_or_on_request(client, truth):
    state, shown = client("POST", "/mix/audit").json, []
    hard = state["row"]["row"]
    for _ in range(34):
        shown.append(row := state["row"]["row"])
        state = client("POST", f"/skip/{row}").json if row == hard else answer(client, state, truth)
    assert [at for at, row in enumerate(shown) if row == hard] == [0, 11, 32]
    state = client("POST", "/mix/skipped").json
    assert (state["row"]["row"], state["row"]["kind"], state["row"]["was_skipped"]) == (hard, "audit", True)
    assert answer(client, state, truth)["row"] is None
    assert client("GET", "/progress").json["audited"] == 32


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["0", "1"], ["0", "1"]),
        ([0.0, 1.0, 2.0], ["0", "1", "2"]),
        (["-1", "0", "1"], ["2", "0", "1"]),
        (["2 stars", "4 stars", "other"], ["2", "4", "1"]),
        (["1", "12", "2"], [None] * 3),
        (["0.5", "1"], [None] * 2),
        (list("abcdefghijk"), [None, *"1234567890"]),
    ],
)
def test_a_digit_takes_its_own_key_and_the_commonest_classes_the_rest(names, keys):
    targets = Classes(np.array(names), np.repeat(np.arange(len(names)), np.arange(len(names)) + 1))
    assert [key for _, key in Keys(targets).of(list(map(str, names)))] == keys


def test_a_new_class_moves_no_key():
    keys = Keys(Classes(np.array(["m", "n"]), np.arange(2)))
    keys.of(["m", "n", "z"])
    assert dict(keys.of(["a", "m", "n", "z"])) == {"m": "1", "n": "2", "z": "3", "a": "4"}


@pytest.mark.parametrize(
    ("numbers", "guess", "answer"),
    [
        ([1, 2, 5], "3.02", "3"),
        ([0.5, 1, 4], "3.3", "3.5"),
        ([0.1, 0.2, 0.7], "0.31", "0.3"),
        ([0, 20, 100], "47.0", "40"),
        ([1.234, 7.5, 1 / 3], "3.02", "3.02"),
    ],
)
def test_agreeing_gives_a_number_of_the_sources_scale(numbers, guess, answer):
    assert Numbers.of(np.array(numbers), "").snapped(guess) == answer
