"""The docs' links lead somewhere, and their commands run as they stand."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from pipelines.tables import PLACE
from tests.fixtures.commands import tfr
from tfr_dist.runs.demo import write_demo_corpus

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "cluster/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Other tests serve the page and start clusters.
NEEDS_A_SERVER = re.compile(r"tfr review|://|--scheduler")


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if line.startswith("tfr ") and not NEEDS_A_SERVER.search(line)]


def name_of(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_benchmarks_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
    for command, _ in PLACE.findall(text):
        module = ROOT / command.split()[2].replace(".", "/")
        assert module.is_dir() or module.with_suffix(".py").exists()


def write_files():
    """All that the pages' commands name."""
    source, target = map(pd.read_csv, write_demo_corpus(Path(), rows=120))
    target.drop(columns="label").to_csv("more.csv", index=False)
    source.assign(label=source["label"] + ";open").to_csv("tagged.csv", index=False)
    source.assign(label=source["label"].str.len()).to_csv("rated.csv", index=False)
    source[["label", "text"]].to_csv("sms.tsv", sep="\t", header=False, index=False)
    source[:40].to_csv("mail.csv", index=False)
    source[40:80].to_excel("web.xlsx", index=False)
    source[80:].to_json("app.jsonl", orient="records", lines=True)
    with pd.ExcelWriter("tickets.xlsx") as book:
        target.to_excel(book, sheet_name="February", index=False)
        target.rename(columns={"text": "Comment"}).to_excel(book, sheet_name="March", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    write_files()
    if page.name == "views.md":
        request.getfixturevalue("real_encoders")
    if page.name == "review.md":
        tfr("fit source.csv target.csv --out run")
    for at, settings in enumerate(blocks(page, "toml")):
        Path("sweep.toml").write_text(settings)
        tfr(f"sweep sweep.toml --out grid-{at}")
    for line in commands(page):
        words = shlex.split(line, comments=True)[1:]
        tfr(shlex.join(words))
        assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()
    if page.name in ("views.md", "sweeps.md", "mkl.md"):
        exec("".join(blocks(page, "python")), {})
