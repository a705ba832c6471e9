"""Print TFR's results from class descriptions, opinions and a class for "none of these", and its doubts."""

import argparse
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.svm import LinearSVC

from pipelines.answers import afresh
from pipelines.datasets import load_job_side
from pipelines.descriptions import DESCRIPTIONS
from pipelines.markdown import print_header, print_row
from pipelines.plain import tfidf
from pipelines.tasks import SUITES, Task, text_task
from tfr_dist import TFR, Review, TFRWarning
from tfr_dist.review.asking import rows_to_ask
from tfr_dist.views import Embedding
from tfr_dist.views.pretrained import ENGLISH

OPINION_DOMAINS = ("discourse", "emotion", "humour", "stance")
OPEN_CORPORA, OUT_OF_SCOPE = ("hint3_curekart", "hint3_sofmattress"), "out_of_scope"
DRAWS, ANSWERS, ROUND = 5, 100, 20
RIGHT, COVERED, FLIPPED, DOUBTS = 0.85, 0.2, 0.15, 100
FEW_ROWS = 5

Rows = Iterable[tuple[str, Sequence[float]]]


def print_table(titles: Sequence[str], rows: Rows, *, each: bool = True) -> None:
    print_header(*titles)
    table = []
    for name, figures in rows:
        table.append(figures)
        if each:
            print_row(name, *(f"{own:.1f}" for own in figures))
    print_row("mean", *(f"{own:.1f}" for own in np.mean(table, axis=0)))


def percent(flags: Any) -> float:
    return 100 * float(np.mean(flags))


def reviewed(*inputs: Any, **evidence: Any) -> Review:
    return Review(TFR().fit(*inputs, report=False, **evidence), *inputs)


def labels_of(review: Review) -> np.ndarray:
    return np.asarray(review._state.guesses.labels)


def described(suite: str) -> Iterator[tuple[Task, Mapping[str, str]]]:
    """Without the ratings, whose names say nothing."""
    for task in SUITES[suite]():
        if descriptions := DESCRIPTIONS.get(task.name.partition(",")[0]):
            yield task, descriptions


def from_descriptions(task: Task, descriptions: Mapping[str, str]) -> list[float]:
    figures = []
    for classes in (list(descriptions), descriptions):
        model = TFR().fit(task.target, classes=classes, report=False)
        accuracy = percent(model.transduction_ == task.target_labels)
        figures += [accuracy, abs(percent(model.target_confidence_) - accuracy)]
    return figures


def print_descriptions() -> None:
    titles = "names alone", "confidence off by", "with descriptions", "confidence off by"
    for suite in ("work", "work-others"):
        rows = ((task.name, from_descriptions(task, own)) for task, own in described(suite))
        print_table([f"`{suite}`", *titles], rows, each=suite == "work")
        print()


def beside_source(task: Task, descriptions: Mapping[str, str]) -> list[float]:
    """The class that lacks rows is the source's second largest."""
    source = pd.DataFrame({"text": task.source, "label": task.source_labels})
    lacking = source["label"].value_counts().index[1]
    return [
        percent(model.transduction_ == task.target_labels)
        for rows in (source.groupby("label").head(FEW_ROWS), source[source["label"] != lacking], source)
        for classes in (None, descriptions)
        for model in [
            TFR().fit(rows["text"].tolist(), rows["label"], task.target, classes=classes, report=False)
        ]
    ]


def print_beside() -> None:
    sources = "five rows a class", "one class without rows", "the whole source"
    titles = [title for source in sources for title in (source, "and descriptions")]
    rows = ((task.name, beside_source(task, own)) for task, own in described("work") if len(own) > 2)
    print_table(["accuracy", *titles], rows)


def after_answers(first: Review, opinions: Any, truth: np.ndarray, seed: int, origin: str) -> float:
    """On the rows not answered."""
    review = afresh(first)
    review.add_opinions(opinions)
    rows = review.audit(ANSWERS, seed=seed)["id"].to_numpy()
    review.answer({row: truth[row] for row in rows}, origin=origin)
    return percent(np.delete(labels_of(review) == truth, rows))


def from_opinions(domain: str) -> list[float]:
    rows = load_job_side("llm_opinions", domain).reset_index(drop=True)
    texts, truth, opinions = rows["text"].tolist(), rows["label"].to_numpy(str), rows["opinion"]
    named, both = reviewed(texts, classes=sorted(set(truth))), reviewed(texts, opinions=opinions)

    def as_source(seed: int) -> float:
        own = afresh(named).audit(ANSWERS, seed=seed)["id"].to_numpy()
        others = np.delete(np.arange(len(texts)), own)
        model = TFR().fit(rows["text"][own].tolist(), truth[own], rows["text"][others].tolist(), report=False)
        return percent(model.transduction_ == truth[others])

    drawn = [
        (
            as_source(seed),
            after_answers(named, None, truth, seed, "audit"),
            after_answers(both, opinions, truth, seed, "audit"),
            after_answers(both, opinions, truth, seed, "picked"),
        )
        for seed in range(DRAWS)
    ]
    return [percent(opinions == truth), percent(labels_of(both) == truth), *np.mean(drawn, axis=0)]


def beside_half(domain: str) -> list[float]:
    """Every other row is the source."""
    rows = load_job_side("llm_opinions", domain)
    source, target = rows[::2], rows[1::2].reset_index(drop=True)
    review = reviewed(source["text"].tolist(), source["label"], target["text"].tolist())
    figures = [percent(own == target["label"]) for own in (target["opinion"], labels_of(review))]
    review.add_opinions(target["opinion"])
    return [*figures, percent(labels_of(review) == target["label"])]


def print_opinions() -> None:
    titles = "the opinions", "a fit on them", "100 answers as a source", "100 answers and the names"
    rows = ((domain, from_opinions(domain)) for domain in OPINION_DOMAINS)
    print_table(["accuracy", *titles, "opinions and 100 audited", "opinions and 100 picked"], rows)
    print()
    rows = ((domain, beside_half(domain)) for domain in OPINION_DOMAINS)
    print_table(["half of the rows as a source", "the opinions", "the source", "both"], rows)


def mistaken(truth: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """That share of the rows get one of the other classes."""
    names, codes = np.unique(truth, return_inverse=True)
    is_wrong = random.permutation(len(truth)) < share * len(truth)
    return np.asarray(names[(codes + is_wrong * random.integers(1, len(names), len(truth))) % len(names)])


def from_simulated(task: Task, first: Review, seed: int) -> list[float]:
    truth, random = task.target_labels, np.random.default_rng(seed)
    every, count = np.arange(len(truth)), round(COVERED * len(truth))
    some, good = random.choice(every, count, replace=False), mistaken(truth, 1 - RIGHT, random)
    uniform, shuffled = random.choice(np.unique(truth), len(truth)), random.permutation(truth)
    rare = pd.Series(truth).value_counts().index[1]
    asked = rows_to_ask(first._state, "simulated", every, count)

    def accuracy(rows: np.ndarray, labels: np.ndarray) -> float:
        review = afresh(first)
        review.add_opinions(dict(zip(rows.tolist(), labels[rows], strict=True)))
        return percent(labels_of(review) == truth)

    old = (
        LinearSVC()
        .fit((matrices := tfidf(list(task.source), list(task.target)))[0], task.source_labels)
        .predict(matrices[1])
    )
    cases = (some, good), (asked, good), (np.flatnonzero(truth == rare)[::2], truth)
    return [
        percent(labels_of(first) == truth),
        *(
            accuracy(*own)
            for own in (
                *cases,
                (every, good),
                (every, uniform),
                (every, shuffled),
                (some, uniform),
                (every, old),
            )
        ),
    ]


def print_simulated() -> None:
    titles = (
        "no opinions",
        "85 % right, on a fifth",
        "on the fifth that `ask` chooses",
        "true, on half of one class",
    )
    rows = (
        (task.name, np.mean([from_simulated(task, first, seed) for seed in range(2)], axis=0))
        for task in SUITES["work"]()
        for first in [reviewed(task.source, task.source_labels, task.target)]
    )
    print_table(
        [
            "accuracy",
            *titles,
            "85 % right, on all",
            "random, on all",
            "shuffled, on all",
            "random, on a fifth",
            "the plain SVM's, on all",
        ],
        rows,
    )


def with_other(corpus: str) -> list[float]:
    task = text_task(corpus, load_job_side(corpus, "authored"), load_job_side(corpus, "real_users"))
    inputs, truth = (task.source, task.source_labels, task.target), task.target_labels
    closed, review = TFR().fit(*inputs, report=False), reviewed(*inputs, other=OUT_OF_SCOPE)
    best = max(
        percent(np.where(closed.target_confidence_ < threshold, OUT_OF_SCOPE, closed.transduction_) == truth)
        for threshold in closed.target_confidence_
    )
    figures, answered = (
        [percent(closed.transduction_ == truth), best, percent(labels_of(review) == truth)],
        [],
    )
    for _ in range(2):
        answered += review.to_check()["id"][:ROUND].tolist()
        review.answer({row: truth[row] for row in answered[-ROUND:]})
    is_right = labels_of(review) == truth
    has_class = truth != OUT_OF_SCOPE
    return [*figures, percent(is_right), percent(np.delete(is_right, answered)), percent(is_right[has_class])]


def print_other() -> None:
    titles = (
        "without `--other`",
        "the best threshold on confidence",
        "`--other`",
        "after 40 suggested answers",
    )
    rows = ((corpus, with_other(corpus)) for corpus in OPEN_CORPORA)
    print_table(["accuracy", *titles, "on the rows not answered", "on the rows that have a class"], rows)


def flips_found(task: Task) -> list[float]:
    """cleanlab ranks the rows by logistic regression on words, and then on the default encoder's vectors."""
    from cleanlab.rank import get_label_quality_scores

    labels = mistaken(task.source_labels, FLIPPED, np.random.default_rng(0))
    is_flipped, codes = labels != task.source_labels, np.unique(labels, return_inverse=True)[1]
    ours = reviewed(task.source, labels, task.target).doubts(DOUBTS)["id"].to_numpy(int)
    vectors = Embedding(ENGLISH, backend="bert").identity().embed(list(task.source))
    vectors = (vectors - vectors.mean(axis=0)) / np.sqrt(vectors.var(axis=0).sum())
    theirs = (
        get_label_quality_scores(codes, chances, method="normalized_margin").argsort()[: len(ours)]
        for rows in (tfidf(list(task.source), list(task.target))[0], vectors)
        for chances in [
            cross_val_predict(LogisticRegression(C=3, max_iter=500), rows, codes, method="predict_proba")
        ]
    )
    return [is_flipped.sum(), len(ours), *(percent(is_flipped[own]) for own in (ours, *theirs))]


def print_doubts() -> None:
    titles = (
        "flipped rows",
        "doubts, at most 100",
        "% that are flips",
        "cleanlab on words",
        "cleanlab on the encoder",
    )
    print_table(["source", *titles], ((task.name, flips_found(task)) for task in SUITES["work"]()))


PARTS = {
    "descriptions": print_descriptions,
    "beside": print_beside,
    "opinions": print_opinions,
    "simulated": print_simulated,
    "other": print_other,
    "doubts": print_doubts,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.evidence", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        PARTS[parser.parse_args(arguments).part]()


if __name__ == "__main__":
    main()
