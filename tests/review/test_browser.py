"""The review page and the report, in one browser."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import psutil
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.cluster.conftest import site  # noqa: F401
from tests.cluster.test_s3 import s3  # noqa: F401
from tests.support.pages import Tunnel, serving
from tests.support.reviews import CLASSES, labels_in, tickets
from tests.support.tables import read_summary
from tests.support.wider import rated, tagged, topics
from tfr_dist import open_run
from tfr_dist.runs.page.desk import Desk

# ruff: noqa: F811
pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> {{ 7 * 7 }}'
QUEUE = "Customer service > Complaints about an order that was placed on the web site > "
MANY = [
    "late_flight",
    "Réclamation",
    "urgent",
    "<b>odd</b>",
    *(QUEUE + "".join(pair) for pair in product("abcdefghi", "uvwxyz")),
]


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium and ChromeDriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["--headless", "--disable-background-networking", "--window-size=1200,800"]
    # Chromium refuses to start its sandbox as root.
    for flag in (*flags, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


class Page:
    def __init__(self, browser, stack):
        self.browser, self.stack, self.script = browser, stack, browser.execute_script

    def __getitem__(self, name):
        return self.element(name).text

    def element(self, name):
        return self.browser.find_element("id", name)

    def serve(self, run):
        return self.open(self.stack.enter_context(serving(run)))

    def open(self, address):
        """Returns the first row's id."""
        self.browser.get(address)
        return self.wait(lambda: self["id"])

    def wait(self, condition):
        return WebDriverWait(self.browser, 30, poll_frequency=0.04).until(lambda _: condition())

    def type(self, *keys):
        """Once there has been time to look at the page."""
        self.wait(lambda: self.script("return isReady()"))
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def press(self, *keys):
        """And waits for another document. Returns the id of the one before."""
        before = self["id"]
        self.type(*keys)
        self.wait(lambda: self["id"] != before)
        return before

    def choices(self):
        """Each button's text, and its key."""
        return self.script(
            "return [...byId('classes').children]"
            ".map(own => [own.lastChild.textContent, own.querySelector('kbd')?.textContent ?? null])"
        )


@pytest.fixture
def page(browser):
    with ExitStack() as stack:
        browser.get_log("browser")
        yield Page(browser, stack)
        errors = [own for own in browser.get_log("browser") if own["source"] != "network"]
        browser.get("about:blank")
    assert not errors


@pytest.fixture
def fit(tfr):
    def fitted(source, target, *flags):
        source.to_csv("source.csv", index=False)
        target.to_csv("target.csv", index=False)
        tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed", *flags)
        return "run"

    return fitted


def answers(run):
    return dict(open_run(run).answers().to_numpy().tolist())


def test_a_user_answers_by_keys_and_ends_with_ctrl_c(page, run, truth, job):
    command = [sys.executable, "-m", "tfr_dist", "review", run]
    process = page.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    page.stack.callback(process.kill)
    address = next(line.strip() for line in process.stdout if "http://" in line)
    assert {own.laddr.ip for own in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
    first = page.open(address)
    assert page["document"] == job[1].set_index("id").text[first]
    assert (page["kind"], page["guess"]) == ("Audit", "")
    page.press("s")
    assert "The model says" in page["guess"]
    page.press("u")
    assert page["id"] == first
    given = set()
    while len(given) < 24:
        given.add(page.press(str(CLASSES.index(truth[page["id"]]) + 1)))
        page.wait(lambda: page["tally"].startswith(f"{len(given)} of 400 rows"))
    assert " to " in page["accuracy"]
    assert page.element("narrowing").is_displayed()
    loaded = page.script("return performance.getEntriesByType('resource').map(own => own.name)")
    assert all(name.startswith(address.partition("?")[0]) for name in loaded)
    process.send_signal(signal.SIGINT)
    assert "Answers used:" in process.communicate(timeout=60)[0]
    assert read_summary(run)["rows"]["checked"] == 24
    assert labels_in(run)[list(given)].to_dict() == truth[list(given)].to_dict() == answers(run)


def test_at_did_you_mean_letters_go_to_the_box_and_enter_accepts(page, run):
    page.serve(run)
    given = {page.press("1"): "billing"}
    for keys, label in ((["fault", Keys.ENTER], "fault"), ([Keys.ENTER], "delivery")):
        page.type("/", "delivry", Keys.ENTER, Keys.ENTER)
        page.wait(lambda: "Did you mean 'delivery'?" in page["query"])
        given[page.press(*keys)] = label
    page.type("/", "delivry", Keys.ENTER, Keys.ENTER)
    page.wait(lambda: page["query"])
    given[page.press(Keys.ARROW_DOWN, Keys.ENTER)] = "delivry"
    given[page.press("/", "politics", Keys.ENTER, Keys.ENTER)] = "politics"
    assert answers(run) == given


def test_a_key_pressed_twice_answers_once_and_the_answer_stays_in_view(page, run):
    first = page.serve(run)
    # The page's clock stands still, so the second key comes at once however slow this machine is.
    page.script("const now = performance.now() + 1000; performance.now = () => now")
    page.press("2")
    webdriver.ActionChains(page.browser).send_keys("2", Keys.ENTER, "s", "u").perform()
    page.script("delete performance.now; shownAt = 0")
    assert page["last"].startswith(f"You gave delivery to {first}: ")
    second = page.press("3")
    assert answers(run) == {first: "delivery", second: "fault"}


def test_digit_classes_take_their_own_keys(page, fit):
    run = fit(*(topics(40, domain, 0, ("0", "1")) for domain in ("mail", "chat")))
    page.serve(run)
    given = {page.press(key): key for key in "10"}
    assert {row: str(label) for row, label in answers(run).items()} == given


def test_each_tab_undoes_its_own_answers_even_after_a_reload(page, run):
    page.serve(run)
    mine, first = page.press("1"), page.browser.current_window_handle
    address = page.browser.current_url
    page.browser.switch_to.new_window("tab")
    page.open(address)
    assert not page.element("undo").is_enabled()
    theirs = page.press("2")
    page.browser.close()
    page.browser.switch_to.window(first)
    page.browser.refresh()
    page.wait(lambda: page["id"])
    page.press("u")
    assert (page["id"], answers(run)) == (mine, {theirs: "delivery"})


def test_many_classes_are_all_in_reach_and_whole_in_the_report(page, fit):
    target = tickets(120, "chat", 1, MANY)
    run = fit(tickets(500, "mail", 0, MANY), target.assign(text=MARKUP + "\n" + target.text))
    page.serve(run)
    choices = page.choices()
    assert sorted(dict(choices)) == sorted(MANY)
    assert sorted(filter(None, dict(choices).values())) == list("0123456789")
    assert page["document"].startswith(MARKUP)
    given = {}
    for typed, label in {
        "/late flight": "late_flight",
        "/FLIGHT late": "late_flight",
        "reclam": "Réclamation",
        "/order iz": QUEUE + "iz",
    }.items():
        given[page.press(typed, Keys.ENTER)] = label
        assert page.choices() == choices
    page.script("setTimeout = () => {}")  # so that the second letter is in time
    given[page.press("urgent", Keys.ENTER)] = "urgent"
    assert answers(run) == given
    assert page.browser.title == "Review labels"

    page.browser.get(Path(run, "report.html").absolute().as_uri())
    page.browser.find_element("tag name", "summary").click()
    names = page.browser.find_elements("css selector", ".shares .name")
    assert sorted(name.text for name in names) == sorted(MANY)
    assert page.script(
        "return [...document.querySelectorAll('.name')].every(own => own.scrollWidth <= own.clientWidth)"
    )


@pytest.mark.parametrize(
    ("cut_in", "said"), [("progress", "Your answers are saved"), ("learn", "did not confirm that answer")]
)
def test_losing_the_server_just_after_an_answer_is_told_truly(page, run, monkeypatch, cut_in, said):
    tunnel = page.stack.enter_context(closing(Tunnel(page.stack.enter_context(serving(run)))))
    first, is_cut = page.open(tunnel.address), Event()
    page.wait(lambda: page["tally"])
    monkeypatch.setattr(Desk, cut_in, lambda _: tunnel.close() or is_cut.set() or {})
    page.type("1")
    assert is_cut.wait(30)
    page.wait(lambda: "has stopped" in page["message"])
    assert said in page["message"]
    assert answers(run) == {first: "billing"}


def test_enter_agrees_with_a_whole_star(page, fit):
    run = fit(rated(100, "mail", 0), rated(60, "chat", 1), "--task", "number")
    page.serve(run)
    typed = page.press("3.5", Keys.ENTER)
    agreed = page["id"]
    guess = open_run(run).predictions().set_index("id").prediction[agreed]
    stars = int(page.element("guess").find_element("tag name", "b").text)
    page.press(Keys.ENTER)
    assert 0 < abs(stars - guess) < 1
    assert answers(run) == {typed: 3.5, agreed: stars}


def test_ticks_outlast_escape_and_a_misspelt_tag(page, fit):
    run = fit(tagged(100, "mail", 0), tagged(60, "chat", 1), "--task", "tags")
    page.serve(run)
    page.type("1", "3", "2", "2", "/", "xyz", Keys.ESCAPE, "/", "refund", Keys.ENTER, Keys.ENTER)
    page.type("/", "urgnet", Keys.ENTER, Keys.ENTER, Keys.ENTER)
    page.wait(lambda: "Did you mean 'urgent'?" in page["query"])
    first = page.press(Keys.ENTER)
    assert sorted(answers(run)[first]) == ["billing", "fault", "refund", "urgent"]


def test_a_long_document_scrolls_and_why_opens_in_view_and_leaves_enter_alone(page, fit):
    target = topics(40, "chat", 1)
    run = fit(topics(40, "mail", 0), target.assign(text=target.text + "\nmore" * 100))
    page.serve(run)
    page.press("1")
    for keys in ([], ["/"]):
        before = page.element("document").get_property("scrollTop")
        page.type(*keys, Keys.PAGE_DOWN)
        assert page.element("document").get_property("scrollTop") > before
    page.element("why").click()
    page.wait(lambda: "Nearest labelled" in page["reasons"])
    for name in ("reasons", "document"):
        box = page.script("return arguments[0].getBoundingClientRect()", page.element(name))
        assert 0 <= box["top"] < box["bottom"] <= page.script("return innerHeight")
    guess = page.element("guess").find_element("tag name", "b").text
    agreed = page.press(Keys.ENTER)
    assert answers(run)[agreed] == guess


@pytest.mark.parametrize(("low", "high", "shown"), [(None, None, "Not known yet"), (0.4, 0.9, "40 to 90%")])
def test_an_estimate_without_a_value_shows_none(page, run, monkeypatch, low, high, shown):
    own = {"value": None, "low": low, "high": high}
    estimates = {"accuracy": own, "shares": dict.fromkeys(CLASSES, own)}
    monkeypatch.setattr("tfr_dist.review.state.ReviewState.estimates", estimates)
    page.serve(run)
    page.press("1")
    page.wait(lambda: page["tally"].startswith("1 of"))
    assert page["accuracy"] == shown
    assert page["shares"].count("40.0% to 90.0%") == (3 if low else 0)
    assert ("%" in page["guess"]) == bool(low)


def test_a_forwarded_port_works_and_other_sites_stay_refused(page, run):
    tunnel = page.stack.enter_context(closing(Tunnel(page.stack.enter_context(serving(run)))))
    page.open(tunnel.address)
    assert answers(run) == {}
    first = page.press("3")
    address = urlsplit(tunnel.address)
    token = {"X-Token": address.query.removeprefix("token=")}
    for headers in ({"Origin": "http://site.example"}, {"Host": f"site.example:{address.port}"}):
        with closing(HTTPConnection("127.0.0.1", address.port)) as connection:
            connection.request("POST", "/undo", headers=token | headers)
            assert connection.getresponse().status == 403
    assert answers(run) == {first: "fault"}


def test_a_run_on_s3_is_reviewed_beside_another_writer(s3, page, run):
    s3.put(str(run), "runs/fit", recursive=True)
    page.serve(remote := "s3://runs/fit")
    given = {page.press("1"): "billing", page.press("2"): "delivery"}
    page.press("u")
    del given[page["id"]]
    elsewhere = min({"chat-0", "chat-1", "chat-2"} - {*given, page["id"]})
    given[elsewhere] = "fault"
    open_run(remote).answer({elsewhere: "fault"})
    given[page.press("3")] = "fault"
    page.wait(lambda: page["tally"].startswith("3 of 400"))
    page.element("save").click()
    page.wait(lambda: page["message"].startswith("Wrote predictions.csv"))
    assert answers(remote) == given
    s3.get("runs/fit", "fetched", recursive=True)
    assert labels_in("fetched")[list(given)].to_dict() == given
