"""The review page: its server, and the page itself in a browser."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.reviews import CLASSES, labels_in, other_than, tickets
from tests.support.tables import read_summary
from tests.support.wider import rated, tagged, topics
from tfr_dist import open_run
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.server import make_app

HOME = "http://127.0.0.1:8000"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> {{ 7 * 7 }}'


@pytest.fixture
def client(run):
    desk = Desk(open_run(run))
    own = make_app(desk, 8000, "secret").test_client()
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
        {"Origin": "null"},
    ],
)
def test_a_request_without_the_token_or_from_elsewhere_is_refused(client, run, headers):
    row = client("GET", "/state").json["row"]["row"]
    assert client("GET", "/state", **headers).status_code == 403
    assert client("POST", f"/answer/{row}", {"label": CLASSES[0]}, **headers).status_code == 403
    assert open_run(run).answers().empty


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
    client("POST", "/undo")
    assert review.to_recheck().id.tolist() == [slip]


def test_an_answer_for_a_row_that_is_no_longer_shown_is_refused(client, truth):
    first = client("GET", "/state").json
    answer(client, first, truth)
    assert "another tab" in answer(client, first, truth)["error"]


@contextmanager
def reviewing(run):
    with subprocess.Popen(
        [sys.executable, "-m", "tfr_dist", "review", run], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, next(line.strip() for line in process.stdout if "http://" in line)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium and ChromeDriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium refuses to start its sandbox as root.
    for flag in ("--headless", "--disable-background-networking", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def shown(browser, name):
    return browser.find_element("id", name).text


def wait(browser, condition):
    return WebDriverWait(browser, 20, poll_frequency=0.02).until(lambda _: condition())


def press(browser, *keys):
    """And waits for another document."""
    before = shown(browser, "id")
    webdriver.ActionChains(browser).send_keys(*keys).perform()
    wait(browser, lambda: shown(browser, "id") != before)


@pytest.mark.slow
def test_a_user_answers_by_keys_and_ends_with_ctrl_c(browser, run, truth, job):
    with reviewing(run) as (process, address):
        assert {own.laddr.ip for own in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        browser.get(address)
        first = wait(browser, lambda: shown(browser, "id"))
        assert shown(browser, "document") == job[1].set_index("id").text[first]
        assert (shown(browser, "kind"), shown(browser, "guess")) == ("Audit", "")
        press(browser, "s")
        assert "The model says" in shown(browser, "guess")
        browser.find_element("id", "why").click()
        wait(browser, lambda: "Nearest labelled" in shown(browser, "reasons"))
        press(browser, "u")
        assert shown(browser, "id") == first
        for _ in range(30):
            press(browser, str(CLASSES.index(truth[shown(browser, "id")]) + 1))
            # The band has a point for each size of audit that the page has been told of.
            browser.execute_async_script("ask('GET', '/progress').then(arguments[0])")
        wait(
            browser, lambda: " to " in shown(browser, "accuracy") and "of 400 rows" in shown(browser, "tally")
        )
        assert browser.find_element("id", "narrowing").is_displayed()
        assert not browser.get_log("browser")
        loaded = browser.execute_script(
            "return performance.getEntriesByType('resource').map(own => own.name)"
        )
        assert all(name.startswith(address.partition("?")[0]) for name in loaded)
        process.send_signal(signal.SIGINT)
        assert "Answers used:" in process.communicate(timeout=60)[0]
    answers = open_run(run).answers().set_index("id").label
    assert read_summary(run)["rows"]["checked"] == len(answers) >= 28
    assert (labels_in(run)[answers.index] == truth[answers.index]).all()


@pytest.mark.slow
def test_many_classes_are_searched_markup_stays_text_and_a_kill_loses_nothing(browser, tfr):
    classes = [*(f"topic{letter}" for letter in "abcdefghijklmn"), "<b>odd</b>"]
    tickets(300, "mail", 0, classes).to_csv("source.csv", index=False)
    target = tickets(60, "chat", 1, classes)
    target.assign(text=MARKUP + "\n" + target.text).to_csv("target.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed")
    with reviewing("run") as (process, address):
        browser.get(address)
        first = wait(browser, lambda: shown(browser, "id"))
        assert shown(browser, "document").startswith(MARKUP)
        assert "<b>odd</b>" in shown(browser, "classes")
        press(browser, "/", "PICN", Keys.ENTER)
        assert browser.title == "Review labels"
        process.kill()
        process.wait()
        webdriver.ActionChains(browser).send_keys("1").perform()
        wait(browser, lambda: "has stopped" in shown(browser, "message"))
    assert open_run("run").answers().to_numpy().tolist() == [[first, "topicn"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "make", "keys", "label"),
    [
        (
            "tags",
            tagged,
            ["1", "3", "2", "2", "/", "refund", Keys.ENTER, Keys.ENTER, Keys.ENTER],
            ["billing", "fault", "refund"],
        ),
        ("number", rated, ["3.5", Keys.ENTER], 3.5),
        ("classes", topics, ["/", "politics", Keys.ENTER, Keys.ENTER], "politics"),
    ],
)
def test_tags_a_number_and_a_new_class_are_given_by_keys(browser, tfr, task, make, keys, label):
    make(100, "mail", 0).to_csv("source.csv", index=False)
    make(60, "chat", 1).to_csv("target.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed", "--task", task)
    with reviewing("run") as (_, address):
        browser.get(address)
        first = wait(browser, lambda: shown(browser, "id"))
        press(browser, *keys)
        assert open_run("run").answers().to_numpy().tolist() == [[first, label]]
        assert "The model says" in shown(browser, "guess")
        if task == "classes":
            webdriver.ActionChains(browser).send_keys("/", "biling", Keys.ENTER, Keys.ENTER).perform()
            wait(browser, lambda: "Did you mean 'billing'?" in shown(browser, "query"))
            browser.find_element("id", "confirm").click()
        else:
            press(browser, Keys.ENTER)
        wait(browser, lambda: shown(browser, "tally").startswith("2 of 60"))
