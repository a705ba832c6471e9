"""Print what a default fit gains from the whole row: a long document's rest, and a table's other columns."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from pipelines.datasets import MissingDataError, load_film_reviews, load_job_side, load_posts, load_reviews
from pipelines.markdown import print_header, print_row
from pipelines.scores import fitted, plain_score, score
from pipelines.tasks import Task, text_task
from tfr_dist import TFR, TFRWarning

REVIEW_WORDS, FILLER_WORDS = 60, 150
# By corpus: the source, the target, the categories and the numbers.
TABLES = {
    "airbnb_cities": (
        "new_york",
        "singapore",
        ["area"],
        [
            "price",
            "minimum_nights",
            "number_of_reviews",
            "reviews_per_month",
            "availability_365",
            "host_listings",
        ],
    ),
    "nyc_jobs": (
        "open_in_2019",
        "open_in_2024",
        ["agency", "civil_service_title", "full_or_part_time", "salary_frequency"],
        ["salary_from", "salary_to", "positions"],
    ),
}


def long_tasks() -> Iterator[Task]:
    reviews, films = load_reviews(), load_film_reviews()
    dvds = reviews[reviews["domain"] == "dvd"]
    sides = (
        dvds.sample(500, random_state=0),
        reviews[reviews["domain"] == "kitchen"].sample(400, random_state=0),
    )
    alone = text_task(
        "Reviews alone", *(own.assign(text=_words(own["text"], 0, REVIEW_WORDS)) for own in sides)
    )
    posts = load_posts().sample(frac=1, random_state=0)["text"]
    fillers = _words(posts[posts.str.split().str.len() > 200], 30, FILLER_WORDS).tolist()

    def after(source: Sequence[str], target: Sequence[str], name: str) -> Task:
        rows = (
            list(map("{}\n{}".format, *pair)) for pair in ((source, alone.source), (target, alone.target))
        )
        return replace(alone, name=name, source=next(rows), target=next(rows))

    yield alone
    yield after(fillers, fillers[500:], "Each after its own filler")
    yield after([fillers[0]] * 500, [fillers[1]] * 400, "After one filler for each domain")
    yield after([""] * 500, fillers[500:], "Only the target's, each after its own filler")
    labelled = films[films["label"] >= 0]
    yield text_task(
        "Whole reviews, dvd > IMDB", *(own.sample(1000, random_state=0) for own in (dvds, labelled))
    )


def _words(texts: pd.Series, start: int, count: int) -> pd.Series:
    return texts.str.split().str[start : start + count].str.join(" ")


def print_long() -> None:
    print_header("Documents", "plain", "TFR")
    for task in long_tasks():
        scores = plain_score(task), score(task, fitted(task, {}).transduction_)
        print_row(task.name, *(f"{own['accuracy']:.1f}" for own in scores))


def print_tables() -> None:
    print_header("Table", "text alone", "with categories", "with numbers", "with both")
    for corpus, (*domains, category, number) in TABLES.items():
        source, target = (load_job_side(corpus, str(own)) for own in domains)
        target, cells = target[target["label"].isin(source["label"])], []
        for columns in (([], []), (category, []), ([], number), (category, number)):
            model = TFR(category=columns[0], number=columns[1])
            model.fit(source, source["label"], target.drop(columns="label"), report=False)
            cells.append(f"{100 * (model.transduction_ == target['label']).mean():.1f}")
        print_row(f"{corpus}, {' > '.join(domains)}", *cells)


def main() -> None:
    warnings.simplefilter("ignore", TFRWarning)
    try:
        print_tables()
        print()
        print_long()
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
