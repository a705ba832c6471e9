"""Jobs of awkward shapes, and jobs on either side of each size at which the plan changes. Files to files."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pipelines.datasets import load_film_reviews
from pipelines.generated import write_corpus
from pipelines.markdown import print_header, print_row
from pipelines.stitched import write_stitched
from pipelines.tasks import SUITES, UNLABELLED_REVIEW, Task, text_task
from pipelines.timings.harness import Timing, in_turns, written
from pipelines.timings.rivals import shifted_domains
from pipelines.timings.scaling import EVERY_ROW
from tfr_dist.problem.budget import ADDED_TOKENS, BYTES_A_TOKEN, MOST_TOKENS
from tfr_dist.problem.plan import (
    CHARACTER_TOKENS,
    DENSE_ROWS_A_ROOT,
    FEATURES_A_ROW,
    MOST_EXACT_GRAPH_ROWS,
    MOST_FITTED_ROWS,
    MOST_INVERTED_ROWS,
    MOST_TILED_DOCUMENTS,
    MOST_TILED_ROWS,
    MOST_TOKENS_WITH_CHARACTERS,
)
from tfr_dist.runs.execute import SMALL_BYTES


def route_of(fit: Timing) -> str:
    plan = fit.summary["plan"]
    remarks = ", by features" * (plan["unknowns"] == "features") + ", approximate graph" * (
        plan["graph"] != "exact"
    )
    return f"{plan['form']}, {plan['solver']}{remarks}"


def cut(task: Task, n_source: int, n_target: int) -> Task:
    """Random rows, of which a longer cut has all. None is a copy, since a fit would not count that."""
    sides = []
    for rows, labels, count in (
        (task.source, task.source_labels, n_source),
        (task.target, task.target_labels, n_target),
    ):
        side = pd.DataFrame({"text": rows, "label": labels}).sample(frac=1, random_state=0)
        side = side[~side["text"].str.lower().str.split().str.join(" ").duplicated()][:count]
        if len(side) < count:
            raise ValueError(f"{task.name} has only {len(side):,} different rows on a side, not {count:,}.")
        sides.append(side)
    return text_task(task.name, *sides)


def generated(rows: int, classes: int) -> Task:
    with TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder), rows, classes)
        source, target = map(pd.read_parquet, (corpus.source, corpus.target))
    return text_task("generated", source, target.assign(label=corpus.target_labels))


def short_reviews(words: int = 40) -> Task:
    reviews = load_film_reviews().query(f"label != {UNLABELLED_REVIEW}")
    reviews = reviews.assign(text=reviews["text"].str.split().str[:words].str.join(" "))
    return text_task("short reviews", reviews[::2], reviews[1::2])


def twenty_groups() -> Task:
    return [*SUITES["no-shift"]()][-1]


def print_awkward(repeats: int) -> None:
    groups = twenty_groups()
    tenth = len(groups.source_labels) // 10
    print_header("Job", "Form", "Seconds", "GiB", "Accuracy", "Plain script: seconds", "GiB", "Accuracy")
    for name, task in {
        f"20 groups, {2 * tenth:,} posts of 40 words": cut(groups, tenth, tenth),
        f"20 groups, all {2 * len(groups.source_labels):,}": groups,
        "20,000 short reviews as source, 5 as target": cut(short_reviews(), 20_000, 5),
        "300 classes, 3,000 generated documents a side": cut(generated(15_000, 300), 3000, 3000),
    }.items():
        with written(task) as job:
            plain, fit = job.against("plain", repeats, "--no-embed")
        print_row(name, route_of(fit), *fit.cells, *plain.cells)


def most_for_threads(task: Task, n_source: int) -> int:
    """The most target rows with which no workers start. No text may hold a line break."""
    with TemporaryDirectory() as folder:
        source, target = cut(task, n_source, len(task.target_labels)).write(Path(folder))
        ends = list(accumulate(map(len, target.read_bytes().splitlines(keepends=True))))
        return bisect_right(ends, SMALL_BYTES - source.stat().st_size) - 1


def switches() -> Iterator[tuple[str, Task, Task, Sequence[str]]]:
    """What changes, the largest job before that, one with two more target rows, and the flags of both."""
    topics, groups, reviews = next(SUITES["newsgroups"]()), twenty_groups(), short_reviews()
    dense_two, dense_twenty = (int(DENSE_ROWS_A_ROOT * classes**0.5) // 2 for classes in (2, 20))
    tiled, graph = MOST_TILED_DOCUMENTS // 2, MOST_EXACT_GRAPH_ROWS
    wide = (8000 + 10 * 1000) // FEATURES_A_ROW // 2 - 1  # the terms, and ten Gaussians' landmarks
    large = generated(200_000, 4)
    for name, task, n_source, n_target, flags in (
        ("Solver, two topics", topics, dense_two, dense_two, ()),
        ("Form, two topics", topics, tiled, tiled, ()),
        ("Form, short reviews", reviews, tiled, tiled, ()),
        ("Form, short reviews, eleven kernels", reviews, tiled, tiled, ("--ngrams", "2")),
        ("Form, 20 groups", groups, dense_twenty, dense_twenty, ()),
        ("Cautious rounds, short reviews", reviews, 2000, MOST_INVERTED_ROWS, ()),
        ("Unknowns, short reviews, 8,000 terms", reviews, wide, wide, ("--max-features", "8000")),
        ("Graph, generated", generated(26_000, 4), 5000, graph, EVERY_ROW),
        ("Threads or workers, generated", large, 10_000, most_for_threads(large, 10_000), ()),
    ):
        yield name, cut(task, n_source, n_target), cut(task, n_source, n_target + 2), flags
    side = MOST_TILED_ROWS // 2
    rows = shifted_domains(side + 2)
    before, after = (
        Task(
            rows.name,
            rows.source[:side],
            rows.source_labels[:side],
            rows.target[:count],
            rows.target_labels[:count],
        )
        for count in (side, side + 2)
    )
    yield "Form, generated numbers", before, after, ()


def print_switches(repeats: int) -> None:
    print_header("What changes", "Rows", "Form", "Seconds", "GiB", "Accuracy")
    for name, *tasks, flags in switches():
        for title, task in zip((name, ""), tasks, strict=True):
            with written(task) as job:
                (fit,) = in_turns(repeats, partial(job.fit, *["--no-embed"] * task.is_text, *flags))
            rows = f"{len(task.source_labels):,} + {len(task.target_labels):,}"
            print_row(title, rows, route_of(fit), *fit.cells)


def stitched(rows: int) -> Task:
    with TemporaryDirectory() as folder:
        corpus = write_stitched(Path(folder), rows)
        source, target = map(pd.read_parquet, (corpus.source, corpus.target))
    return text_task("stitched", source, target.assign(label=corpus.target_labels))


def around(task: Task, n_source: int, tokens: float) -> tuple[int, int]:
    """Target rows with which a fit reckons on a little under and a little over so many tokens."""
    whole = cut(task, n_source, len(task.target_labels) * 9 // 10)
    sizes = pd.Series([*whole.source, *whole.target]).str.encode("utf-8").str.len()
    ends = (sizes / BYTES_A_TOKEN + ADDED_TOKENS).clip(upper=MOST_TOKENS).cumsum()
    low, high = ends.searchsorted([0.98 * tokens, 1.02 * tokens]) - n_source
    return low, high


def print_sampling(repeats: int) -> None:
    sentences, reviews, alone = stitched(640_000), short_reviews(), ("--no-embed",)
    briefest, budget = short_reviews(8), ("--token-budget", "300000")
    print_header("What changes", "Rows", "Read by", "Seconds", "Accuracy")
    for name, task, n_source, sizes, flags in (
        ("Nothing, reviews of eight words", briefest, 5000, (14_990, 15_010), ()),
        (
            "A cascade, short reviews, a budget of 300,000",
            reviews,
            2000,
            around(reviews, 2000, 300_000),
            budget,
        ),
        ("A sample, stitched", sentences, 5000, (MOST_FITTED_ROWS - 10, MOST_FITTED_ROWS + 10), alone),
        ("Shards, stitched", sentences, 5000, (2 * MOST_FITTED_ROWS, 2 * MOST_FITTED_ROWS + 20), alone),
        ("A cascade, stitched", sentences, 19_000, around(sentences, 19_000, CHARACTER_TOKENS), alone),
        (
            "No characters, stitched",
            sentences,
            19_000,
            around(sentences, 19_000, MOST_TOKENS_WITH_CHARACTERS),
            alone,
        ),
    ):
        for title, size in zip((name, ""), sizes, strict=True):
            with written(cut(task, n_source, size)) as job:
                (fit,) = in_turns(repeats, partial(job.fit, *flags))
            again = any("again by" in own for own in fit.summary["choices"])
            views = ", ".join(fit.summary["views"]) + ", and a cascade" * again
            print_row(title, f"{n_source:,} + {size:,}", views, fit.cells[0], fit.cells[2])
