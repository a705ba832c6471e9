"""What the manual shows works: its commands and examples run, and its links, flags and names exist."""

import builtins
import inspect
import pkgutil
import re
import shlex
import shutil
import tomllib
from contextlib import chdir
from functools import cache
from pathlib import Path

import click
import pandas as pd
import pytest

import tfr_dist
from pipelines.digests import script_file
from tests.fixtures.commands import tfr
from tests.fixtures.hub import using_cache
from tests.fixtures.networks import write_fetched, write_network
from tests.fixtures.problems import blobs
from tests.support.reviews import fill
from tfr_dist import TFR, MKLClassifier, Review, baselines, kernels, views
from tfr_dist.cli import main
from tfr_dist.runs.demo import write_demo_corpus
from tfr_dist.views.pretrained import KNOWN

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "cluster/README.md", *sorted(ROOT.glob("benchmarks/*.md"))]
MOST_WORDS = 26_500
# These are only parsed here. Other tests serve the page and start clusters.
NEEDS_A_SERVER = re.compile(r"tfr review|://|--scheduler")
ENCODERS = (*KNOWN, "sentence-transformers/all-MiniLM-L6-v2")
# They look like names in the package, but are files, values, others' names, or keys put together.
UNCHECKED = {
    *("model.tfr", "model.onnx", "model.safetensors", "Billing", "Total", "NaN", "TFR_DATA", "tfr_"),
    *(f"{part}_accuracy" for part in ("nearest", "target", "test", "validation")),
    *("unadapted_shares", "cv", "sep", "year"),
}
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
PUBLIC = {name: getattr(own, name) for own in (tfr_dist, kernels, views, baselines) for name in own.__all__}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=name_of)


def blocks(page):
    """The language and text of each block of code. A transcript counts as its commands."""
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "console":
            yield "sh", "\n".join(re.findall(r"(?m)^\$ (.*)", text))
        else:
            yield language, text


def shell_lines(page):
    return [line for language, text in blocks(page) if language == "sh" for line in text.splitlines()]


def spans(page):
    """The code within sentences and tables."""
    return re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text("utf-8")))


def flags_of(command):
    options = (
        own
        for own in command.get_params(click.Context(command, **main.context_settings))
        if isinstance(own, click.Option)
    )
    return {flag for option in options for flag in option.opts + option.secondary_opts} - {"-h"}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[A-Za-z][\w-]*", text))


ALL_FLAGS = set().union(*map(flags_of, [main, *main.commands.values()]))


def test_the_manual_is_short_and_the_readme_lists_every_page():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= MOST_WORDS
    index = MANUAL[0].read_text("utf-8")
    assert [name_of(page) for page in MANUAL[1:] if f"({name_of(page)})" not in index] == []


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@cache
def code_in(folder):
    return "\n".join(path.read_text("utf-8") for path in sorted((ROOT / folder).rglob("*.py")))


def test_the_pages_that_the_code_names_exist():
    named = set(re.findall(r"(?:docs|benchmarks)/[\w/-]+\.md", code_in("tfr_dist") + code_in("pipelines")))
    assert named
    assert named <= set(map(name_of, PAGES))


def parse(command, words):
    """As the command would, but without running it."""
    if isinstance(command, click.Group):
        at = next(at for at, word in enumerate(words) if word in command.commands)
        command.make_context(command.name, words[: at + 1])
        parse(command.commands[words[at]], words[at + 1 :])
    else:
        command.make_context(command.name, words)


@each(PAGES)
def test_commands_parse_and_their_targets_exist(page):
    for line in shell_lines(page):
        if line.startswith("tfr "):
            parse(main, shlex.split(line, comments=True)[1:])
    code = "\n".join([*shell_lines(page), *spans(page)])
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"))
    assert set(re.findall(r"(?m)^make ([\w-]+)", code)) <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert set(re.findall(r"pip install .*\[([\w-]+)\]", code)) <= extras.keys()
    assert [name for name in re.findall(r"python -m ([\w.]+)", code) if not script_file(name).exists()] == []


@each(MANUAL)
def test_flags_in_the_text_exist(page):
    for span in spans(page):
        if named := re.match(r"tfr ([a-z]+)", span):
            assert flags_in(span) <= flags_of(main.commands[named[1]]), span
        elif span.startswith("--"):
            assert flags_in(span) <= ALL_FLAGS, span


def test_every_flag_and_public_name_is_in_the_manual():
    """So that none can go without a change to a page. A --target- flag mirrors one that is shown."""
    text = "\n".join(page.read_text("utf-8") for page in MANUAL)
    assert {flag.replace("--target-", "--") for flag in ALL_FLAGS - flags_in(text)} <= flags_in(text)
    assert PUBLIC.keys() <= set(re.findall(r"`(\w+)", text))


@pytest.fixture(scope="module")
def examples():
    """What the pages mean by these variables."""
    problem = blobs()
    model = TFR([kernels.Linear()]).fit(*problem.training)
    svm = MKLClassifier([kernels.Linear()])
    return {"model": model, "svm": svm, "review": Review(model, *problem.training)}


@cache
def settings():
    callables = [own for own in PUBLIC.values() if callable(own) and own.__module__ != "tfr_dist.errors"]
    methods = [method for own in callables for _, method in inspect.getmembers(own, inspect.isfunction)]
    return {name for own in [*callables, *methods] for name in inspect.signature(own).parameters}


def exists(name, examples):
    """By the kind of name. A word that could be anything, or a symbol in a formula, passes."""
    first, _, rest = name.partition(".")
    if first == "tfr_dist":
        return pkgutil.resolve_name(name) is not None
    if rest and (owner := examples.get(first, PUBLIC.get(first))) is not None:
        return hasattr(owner, rest)
    if re.fullmatch(r"[a-z][a-z_]+_", name):  # a fitted attribute
        return hasattr(examples["model"], name) or f"\n    {name} : " in MKLClassifier.__doc__
    if re.fullmatch(r"[A-Z][A-Za-z]*[a-z][A-Za-z]+", name):  # a class
        return name in PUBLIC or hasattr(builtins, name) or f"class {name}" in code_in("tfr_dist")
    if re.fullmatch(r"[A-Za-z]{2,}(_[A-Za-z]\w+)+", name):  # a constant, a variable, a key or a column
        return name in settings() or name in code_in("tfr_dist")
    return True


@each(MANUAL)
def test_names_in_the_text_exist(page, examples):
    names = {found[1] for span in spans(page) if (found := re.match(r"([\w.]+)(\(|\[|$)", span))}
    assert [name for name in sorted(names - UNCHECKED) if not exists(name, examples)] == []
    given = {found[1] for span in spans(page) if (found := re.match(r"(?:--set )?([a-z_]{2,})=", span))}
    assert given - UNCHECKED <= settings()


def write_files():
    """All that the pages' commands name."""
    source, target = map(pd.read_csv, write_demo_corpus(Path(), rows=120))
    write_demo_corpus(Path("tfr-demo"), rows=120)
    target.drop(columns="label").to_csv("more.csv", index=False)
    target[["id", "label"]][:10].to_csv("answers.csv", index=False)
    target[["id", "label"]].to_csv("llm.csv", index=False)
    source[["label"]].drop_duplicates().to_csv("classes.csv", index=False)
    for month in ("january", "february", "march", "april"):
        target.assign(product=target.index % 2).to_csv(f"{month}.csv", index=False)
    source.to_csv("southwest.csv", index=False)
    target.drop(columns="label").to_csv("united.csv", index=False)
    source.assign(label=source["label"] + ";open").to_csv("tagged.csv", index=False)
    source.assign(label=source["label"].str.len()).to_csv("rated.csv", index=False)
    source[["label", "text"]].to_csv("sms.tsv", sep="\t", header=False, index=False)
    source[:40].to_csv("mail.csv", index=False)
    source[40:80].to_excel("web.xlsx", index=False)
    source[80:].to_json("app.jsonl", orient="records", lines=True)
    with pd.ExcelWriter("tickets.xlsx") as book:
        target.to_excel(book, sheet_name="February", index=False)
        target.rename(columns={"text": "Comment"}).to_excel(book, sheet_name="March", index=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the pages' files. Tiny networks stand in for the encoders."""
    folder, hub = tmp_path_factory.mktemp("manual"), tmp_path_factory.mktemp("hub")
    for name in ENCODERS:
        write_fetched(hub, name)
    write_network(next(hub.glob("*all-MiniLM*/snapshots/*")) / "onnx")  # as the real one has
    with using_cache(hub, offline=True):
        with chdir(folder):
            write_files()
        yield folder


def answer_sheets():
    """As the reader does before an update."""
    target = "tfr-demo/target.csv" if Path("tfr-demo/run").exists() else "target.csv"
    truth = pd.read_csv(target).set_index("id").label
    fill("run/to_check.csv", truth, 20)
    if Path("run/audit.csv").exists():
        fill("run/audit.csv", truth)


def run_command(line):
    words = shlex.split(line, comments=True)[1:]
    out = Path(words[words.index("--out") + 1]) if "--out" in words else None
    if words == ["demo"]:
        shutil.rmtree("tfr-demo")
    # A page may start from a finished run.
    if out != Path("run") and {"run", "run/model.tfr"} & set(words) and not Path("run").exists():
        tfr("fit source.csv target.csv --out run")
    if words[0] == "update":
        answer_sheets()
    printed = tfr(shlex.join(words))
    assert out is None or out.exists()
    return printed


def follow(page, files, folder):
    """Runs a page's blocks in their order. Returns what its commands print, and its Python variables."""
    printed, variables = [], {"__name__": __name__}
    with chdir(shutil.copytree(files, folder / "page")):
        for language, text in blocks(page):
            if language == "python":
                exec(text, variables)
            elif language == "toml":
                Path(re.match(r"# (\S+\.toml)\n", text)[1]).write_text(text, "utf-8")
            elif language == "sh":
                printed += map(run_command, filter(can_run, text.splitlines()))
    return "".join(printed), variables


def can_run(line):
    return line.startswith("tfr ") and not NEEDS_A_SERVER.search(line)


def has_examples(page):
    return any(map(can_run, shell_lines(page))) or "python" in dict(blocks(page))


TUTORIALS = (ROOT / "docs/tutorial/first-run.md", ROOT / "docs/tutorial/python.md")
# tests/views/test_new_view.py runs the example in architecture.md.
OTHERS = [page for page in MANUAL if page not in TUTORIALS and page.name != "architecture.md"]


@pytest.mark.slow
@each([*filter(has_examples, OTHERS)])
def test_examples_run(page, files, tmp_path):
    follow(page, files, tmp_path)


def test_the_tutorial_reaches_an_audited_result(files, tmp_path):
    printed, _ = follow(TUTORIALS[0], files, tmp_path)
    assert "from 150 random rows" in printed
    assert "auto" in set(pd.read_csv(tmp_path / "page/run/predictions.csv").route)
    assert "kernel" not in (TUTORIALS[0].read_text("utf-8") + printed).lower()


@pytest.mark.slow
def test_the_python_tutorial_reaches_an_audited_result(files, tmp_path):
    _, variables = follow(TUTORIALS[1], files, tmp_path)
    assert (variables["target"].prediction == variables["target"].label).mean() > 0.9
    assert variables["review"].estimates()["accuracy"]["low"] > 0.9
    assert {"report.html", "model.tfr"} <= {path.name for path in (tmp_path / "page").iterdir()}
