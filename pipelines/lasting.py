"""Print how a model lasts: over periods, under drift, in routing new files, and by segment."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipelines.answers import ROUND, ROUNDS, Job
from pipelines.datasets import JOB_SIDE_ROWS, data_file, load_job_side
from pipelines.evidence import percent, print_table
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, Review, TFRWarning, next_run, open_run
from tfr_dist.evaluation.audit import Audit
from tfr_dist.evaluation.routing import Routing
from tfr_dist.runs.execute import drive
from tfr_dist.runs.jobs import FitJob
from tfr_dist.runtime.progress import Progress

PERIODS = {
    "news_years": ("y2012_2013", "y2014_2015", "y2016_2017", "y2018_2019", "y2020"),
    "mine_injuries": ("y2010", "y2012", "y2014"),
}
FILE_ROWS, OWN_FILES, HARM = (100, 500), 10, 5
AUDIT_ROWS, PRECISIONS, SURE_SHARE, DRAWS = 300, (0.95, 0.9), 0.6, 8
SEGMENT_SHARES, SHORT_AUDIT = (0.5, 0.3, 0.15, 0.05), 200


def answered(review: Review, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that it suggests, over five rounds."""
    ids: list[int] = []
    for _ in range(ROUNDS):
        ids += review.to_check()["id"][:ROUND].tolist()
        review.answer(rows["label"][ids[-ROUND:]], new_classes=set(rows["label"]))
    return rows.loc[ids]


def periods(corpus: str, folder: Path) -> Iterator[tuple[str, list[float]]]:
    source, *targets = (
        load_job_side(corpus, own)[["text", "label"]].reset_index(drop=True) for own in PERIODS[corpus]
    )
    files = [str(folder / f"{name}.parquet") for name in PERIODS[corpus]]
    for file, rows in zip(files, [source, *(own[["text"]] for own in targets)], strict=True):
        rows.to_parquet(file)
    drive(FitJob(files[0], files[1], out=f"{files[1]}.run"), None, None, Progress())
    joined = pd.concat([source, answered(review := open_run(f"{files[1]}.run"), targets[0])])
    first = review.updated_model()
    for at, rows in enumerate(targets[1:], 2):
        texts, truth = rows["text"].tolist(), rows["label"]
        by_hand = TFR().fit(joined["text"].tolist(), joined["label"], texts, report=False).transduction_
        review = next_run(f"{files[at - 1]}.run", files[at], f"{files[at]}.run")
        figures = [
            percent(own == truth)
            for own in (first.predict(texts), by_hand, review.predictions()["prediction"])
        ]
        joined = pd.concat([joined, answered(review, rows)])
        yield (
            f"{corpus}, {PERIODS[corpus][at]}",
            [*figures, percent(review.predictions()["prediction"] == truth)],
        )


def print_months() -> None:
    titles = (
        "the first period's model",
        "a fit on source and answers",
        "`tfr next`",
        "and this period's answers",
    )
    for corpus in PERIODS:
        with TemporaryDirectory() as folder:
            print_table(["accuracy", *titles], periods(corpus, Path(folder)))
        print()


def domains_of(task: Task) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The rest of its target's domain, and the corpus's domains that it has not seen."""
    corpus, pair = task.name.split(", ")
    source, target = pair.split(" > ")
    rows = pd.read_parquet(data_file(f"work/{corpus}.parquet"))
    rows = rows[rows["label"].isin(set(task.source_labels))]
    others = {str(name): own for name, own in rows.groupby("domain") if name not in (source, target)}
    return rows[(rows["domain"] == target) & ~rows["text"].isin(set(task.target))].head(JOB_SIDE_ROWS), others


def judged(model: TFR, rows: pd.DataFrame) -> tuple[bool, float]:
    """Whether drift was flagged, and the accuracy."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        labels = model.predictions(rows["text"].tolist())["prediction"]
    return any("drift" in str(own.message) for own in caught), percent(labels == rows["label"].to_numpy())


def print_drift() -> None:
    flags: dict[tuple[str, int], list[bool]] = {}
    kinds = "the run's own domain", f"another, with over {HARM} points less accuracy", "any other domain"
    for task in SUITES["work"]():
        model, (own, others) = (
            TFR().fit(task.source, task.source_labels, task.target, report=False),
            domains_of(task),
        )
        usual = percent(model.transduction_ == task.target_labels)
        for size in FILE_ROWS:
            files = [own.sample(size, random_state=seed) for seed in range(OWN_FILES * (len(own) >= size))]
            flags.setdefault((kinds[0], size), []).extend(judged(model, rows)[0] for rows in files)
            for rows in others.values():
                kind = kinds[1] if judged(model, rows[: max(FILE_ROWS)])[1] < usual - HARM else kinds[2]
                flags.setdefault((kind, size), []).append(judged(model, rows[:size])[0])
    print_header("files flagged, of those from", *(f"{size} rows" for size in FILE_ROWS))
    for kind in kinds:
        print_row(kind, *(f"{sum(flags[kind, size])} of {len(flags[kind, size])}" for size in FILE_ROWS))


def among_the_surest(job: Job, seed: int, share: float) -> float:
    """The percentage of unread rows that pass, if the audit draws only from these. Nothing is learned."""
    guesses, codes = job.first._state.guesses, job.first._batch.targets.codes
    order, truth = np.argsort(-guesses.confidence), np.array([codes[str(own)] for own in job.truth])
    surest = order[: round(share * len(order))]
    rows = np.random.default_rng(seed).permutation(surest)[:AUDIT_ROWS]
    audit = Audit(guesses, truth, np.isin(np.arange(len(truth)), rows), rows)
    return 100 * Routing(audit, surest, PRECISIONS[0]).unread / (len(truth) - len(rows))


def print_routes() -> None:
    found, aimed = {own: list[tuple[float, float]]() for own in PRECISIONS}, []
    for task in SUITES["work"]():
        job, later = Job.of(task), domains_of(task)[0]
        aimed += [[among_the_surest(job, seed, share) for share in (1, SURE_SHARE)] for seed in range(DRAWS)]
        for seed in range(DRAWS * (len(later) >= max(FILE_ROWS))):
            review = job.afresh()
            if seed % 2:
                job.answer(review, review.to_check()["id"])
            job.answer(review, review.audit(AUDIT_ROWS, seed=seed)["id"])
            for precision in PRECISIONS:
                table = review.updated_model(precision).predictions(later["text"].tolist())
                is_auto = table["route"] == "auto" if "route" in table else np.zeros(len(table), bool)
                right = (table["prediction"] == later["label"].to_numpy())[is_auto]
                found[precision].append((percent(is_auto), right.mean() if len(right) else 1))
    print_header(
        "later files of the same domain", "audits", "that route", "false promises", "% of rows routed"
    )
    for precision, runs in found.items():
        routed, right = np.transpose(runs)
        counts = len(runs), np.sum(routed > 0), np.sum(right < precision)
        print_row(f"at {precision}", *map(str, counts), f"{routed.mean():.1f}")
    print()
    print_header(f"an audit of {AUDIT_ROWS} is drawn from", f"% of unread rows routed at {PRECISIONS[0]}")
    for title, share in zip(
        ("all rows", f"the surest {100 * SURE_SHARE:.0f} %"), np.mean(aimed, axis=0), strict=True
    ):
        print_row(title, f"{share:.1f}")


def print_coverage() -> None:
    """A segment is a range of document lengths. A change is between two targets of one corpus."""
    held: dict[str, list[tuple[bool, float]]] = {}
    earlier: dict[str, list[tuple[Review, pd.Series]]] = {}

    def note(kind: str, low: float, true: float, high: float) -> None:
        if not np.isnan(low):
            held.setdefault(kind, []).append((low - 1e-9 <= true <= high + 1e-9, high - low))

    for task in SUITES["work"]():
        job, reviews = Job.of(task), []
        ranks = pd.Series(task.target).str.len().rank(method="first", pct=True)
        segments = np.searchsorted(np.cumsum(SEGMENT_SHARES)[:-1], ranks)
        for seed in range(DRAWS):
            job.answer(review := job.afresh(), review.audit(SHORT_AUDIT, seed=seed)["id"])
            truths = {f"share_{name}": job.truth == name for name in np.unique(job.truth)}
            truths["accuracy"] = job.labels(review) == job.truth
            reviews.append((review, pd.Series({name: own.mean() for name, own in truths.items()})))
            for at, row in enumerate(review.segments(segments).to_dict("records")):
                for name in truths.keys() & row.keys():
                    kind = f"{name.partition('_')[0]}, in a segment of {100 * SEGMENT_SHARES[at]:.0f} %"
                    note(kind, row[f"{name}_low"], truths[name][segments == at].mean(), row[f"{name}_high"])
        corpus = task.name.partition(",")[0]
        for (before, old), (after, new) in zip(earlier.get(corpus, ()), reviews, strict=False):
            for row in after.compare(before).to_dict("records"):
                true = new.get(name := row["measure"], 0) - old.get(name, 0)
                note(f"change in {name.partition('_')[0]}", row["change_low"], true, row["change_high"])
        earlier[corpus] = reviews
    print_header(f"after audits of {SHORT_AUDIT}", "intervals", "% that hold", "width")
    for kind, found in sorted(held.items()):
        print_row(kind, str(len(found)), *(f"{100 * own:.1f}" for own in np.mean(found, axis=0)))


PARTS = {"months": print_months, "drift": print_drift, "routes": print_routes, "coverage": print_coverage}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.lasting", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        PARTS[parser.parse_args(arguments).part]()


if __name__ == "__main__":
    main()
