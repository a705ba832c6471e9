"""Print TFR's results on tags, ratings, several sources, and a class that only the target has."""

import argparse
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from pipelines.answers import afresh
from pipelines.datasets import load_job_side
from pipelines.markdown import print_header, print_row
from pipelines.plain import tfidf
from pipelines.tasks import new_class_tasks
from tfr_dist import TFR, Review, TFRRegressor, TFRTagger, TFRWarning

Settings = Mapping[str, Any]

DOMAINS = {
    "github_issues": ("react", "opencv", "vscode", "tensorflow"),
    "airline_complaints": ("united", "us_airways", "southwest", "jetblue"),
}
ROUND, ROUNDS, AUDIT_ROWS, DRAWS = 20, 5, 100, 100
SEEDS, SEED_DRAWS = 10, 5


def pairs(corpus: str, *domains: str) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for source, target in permutations(domains):
        yield f"{source} > {target}", load_job_side(corpus, source), load_job_side(corpus, target)


def answered(first: Review, truth: Sequence[Any]) -> Review:
    review = afresh(first)
    for _ in range(ROUNDS):
        review.answer({row: truth[row] for row in review.to_check()["id"][:ROUND]})
    return review


def audit_cell(first: Review, truth: Sequence[Any], measure: str, score: Any) -> str:
    """How often the interval holds the true figure, and its mean width."""
    held, widths = [], []
    for seed in range(DRAWS):
        review = afresh(first)
        review.answer({row: truth[row] for row in review.audit(AUDIT_ROWS, seed=seed)["id"]})
        found = review.estimates()[measure]
        held.append(found["low"] <= score(review._state.guesses.labels) <= found["high"])
        widths.append(found["high"] - found["low"])
    return f"{fmean(held):.0%}, {fmean(widths):.3f}"


def print_tags(settings: Settings) -> None:
    print_header(
        "micro-F1",
        "logistic regression",
        "unadapted",
        "TFR",
        "after 100 answers",
        "audit: holds, width",
    )
    for name, source, target in pairs("nlupp_multilabel", "banking", "hotels"):
        given, truth = (side["label"].str.split(";").tolist() for side in (source, target))
        flags = MultiLabelBinarizer().fit(given + truth).transform

        def score(tags: Any, flags: Any = flags, truth: Any = truth) -> float:
            return float(f1_score(flags(truth), flags(tags), average="micro"))

        inputs = source["text"].tolist(), given, target["text"].tolist()
        rows, others = tfidf(inputs[0], inputs[2])
        plain = (
            OneVsRestClassifier(LogisticRegression(class_weight="balanced"))
            .fit(rows, flags(given))
            .predict(others)
        )
        model = TFRTagger(**settings).fit(*inputs)
        review = Review(model, *inputs)
        figures = (
            f1_score(flags(truth), plain, average="micro"),
            score(model.unadapted_.transduction_),
            score(model.transduction_),
            score(answered(review, truth)._state.guesses.labels),
        )
        print_row(
            name, *(f"{100 * own:.1f}" for own in figures), audit_cell(review, truth, "micro_f1", score)
        )


def print_ratings(settings: Settings) -> None:
    print_header(
        "mean absolute error",
        "ridge on words",
        "unadapted",
        "TFR",
        "after 100 answers",
        "audit: holds, width",
    )
    for name, source, target in pairs("star_ratings", "restaurants", "social_app"):
        given, truth = (side["label"].to_numpy(float) for side in (source, target))

        def score(numbers: Any, truth: Any = truth) -> float:
            return float(np.abs(numbers - truth).mean())

        inputs = source["text"].tolist(), given, target["text"].tolist()
        rows, others = tfidf(inputs[0], inputs[2])
        model = TFRRegressor(**settings).fit(*inputs)
        review = Review(model, *inputs)
        figures = (
            score(Ridge().fit(rows, given).predict(others)),
            score(model.unadapted_.transduction_),
            score(model.transduction_),
            score(answered(review, truth)._state.guesses.labels),
        )
        print_row(
            name, *(f"{own:.2f}" for own in figures), audit_cell(review, truth, "mean_absolute_error", score)
        )


def from_sources(
    sources: Sequence[pd.DataFrame], target: pd.DataFrame, settings: Settings, *, pooled: bool
) -> tuple[float, list[bool]]:
    """The accuracy, and whether each source was used."""
    rows = pd.concat([*sources, target.assign(label=None)])
    numbers = [1 if pooled else at + 1 for at in range(len(sources))]
    domains = np.repeat([*numbers, -1], list(map(len, [*sources, target])))
    model = TFR(**settings).fit(
        rows["text"].tolist(), rows["label"].tolist(), sample_domain=domains, report=False
    )
    return 100 * float(np.mean(model.transduction_ == target["label"])), [
        own["used"] for own in model.sources_
    ]


def print_sources(settings: Settings) -> None:
    """The shuffled source has near copies of the others' documents, so only its labels tell it from them."""
    print_header("target", "pooled", "three sources", "and a shuffled one", "that, pooled", "left out")
    table = []
    for corpus, domains in DOMAINS.items():
        sides = {domain: load_job_side(corpus, domain) for domain in domains}
        for domain, target in sides.items():
            sources = [side for name, side in sides.items() if name != domain]
            junk = pd.concat(sources).sample(frac=1 / 3, random_state=0)
            junk = junk.assign(
                text=junk["text"] + " .", label=np.random.default_rng(0).permutation(junk["label"])
            )
            found = [
                from_sources(own, target, settings, pooled=pooled)
                for own, pooled in (
                    (sources, True),
                    (sources, False),
                    ([*sources, junk], False),
                    ([*sources, junk], True),
                )
            ]
            table.append([accuracy for accuracy, _ in found])
            is_right = all(found[1][1]) and found[2][1] == [True, True, True, False]
            print_row(
                f"{corpus}, {domain}",
                *(f"{own:.1f}" for own in table[-1]),
                "only that" if is_right else str(found[2][1]),
            )
    print_row("mean", *(f"{own:.1f}" for own in np.mean(table, axis=0)), "")


def print_new_class(settings: Settings) -> None:
    print_header(
        "new class",
        "accuracy",
        "confidence: new, known",
        "AUC",
        "among 20 suggestions",
        "ten suggested answers",
        "ten random answers (worst)",
    )
    for task, new in new_class_tasks():
        inputs, truth = (task.source, task.source_labels, task.target), task.target_labels
        model, is_new = TFR(**settings).fit(*inputs, report=False), truth == new
        first, sure = Review(model, *inputs), model.target_confidence_

        def accuracy(rows: Any, first: Review = first, truth: Any = truth) -> float:
            review = afresh(first)
            review.answer({row: truth[row] for row in rows})
            return 100 * float(np.mean(review._state.guesses.labels == truth))

        # The suggestions, down to the tenth of the new class.
        suggested = model.to_check_[: np.searchsorted(np.cumsum(is_new[model.to_check_]), SEEDS) + 1]
        drawn = [
            accuracy(np.random.default_rng(seed).choice(np.flatnonzero(is_new), SEEDS, replace=False))
            for seed in range(SEED_DRAWS)
        ]
        print_row(
            task.name,
            f"{accuracy([]):.1f}",
            f"{sure[is_new].mean():.2f}, {sure[~is_new].mean():.2f}",
            f"{roc_auc_score(is_new, -sure):.2f}",
            str(is_new[model.to_check_[:ROUND]].sum()),
            f"{accuracy(suggested):.1f}",
            f"{fmean(drawn):.1f} ({min(drawn):.1f})",
        )


PARTS = {"tags": print_tags, "ratings": print_ratings, "sources": print_sources, "new-class": print_new_class}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.wider", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--no-embed", action="store_true", help="leave out the sentence encoder")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part named {min(unknown)}")
    for part in options.parts or PARTS:
        with warnings.catch_warnings(action="ignore", category=TFRWarning):
            PARTS[part]({"embed": False} if options.no_embed else {})
        print()


if __name__ == "__main__":
    main()
