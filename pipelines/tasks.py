"""The benchmark tasks, grouped into suites. benchmarks/data.md defines them in words."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, permutations
from pathlib import Path
from string import ascii_lowercase
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

from pipelines.datasets import Matrix, load_film_reviews, load_job_side, load_matrix, load_posts, load_reviews
from pipelines.plain import tfidf

Rows: TypeAlias = list[str] | Matrix
# A label and n: keep every n-th row with that label, or none of them if n is 0.
Thinning = Mapping[str | int, int]

SOURCE_GROUPS = {
    "comp": ("comp.graphics", "comp.os.ms-windows.misc"),
    "rec": ("rec.autos", "rec.motorcycles"),
    "sci": ("sci.crypt", "sci.electronics"),
    "talk": ("talk.politics.guns", "talk.politics.mideast"),
}
TARGET_GROUPS = {
    "comp": ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"),
    "rec": ("rec.sport.baseball", "rec.sport.hockey"),
    "sci": ("sci.med", "sci.space"),
    "talk": ("talk.politics.misc", "talk.religion.misc"),
}
TOPICS = tuple(SOURCE_GROUPS)
PRODUCTS = ("books", "dvd", "electronics", "kitchen")
PRODUCT_PAIRS = tuple(permutations(PRODUCTS, 2))
PRODUCT_CYCLE = tuple(zip(PRODUCTS, PRODUCTS[1:] + PRODUCTS[:1], strict=True))
NEGATIVE_REVIEW = 0
UNLABELLED_REVIEW = -1

# For each corpus, its tasks as "source > target".
WORK = {
    "airline_complaints": ("united > southwest", "us_airways > jetblue"),
    "airline_sentiment": ("us_airways > jetblue", "southwest > united"),
    "github_issues": ("react > vscode", "tensorflow > opencv"),
    "hate_platforms": ("youtube_reddit > stormfront", "stormfront > youtube_reddit"),
    "emotion_genres": ("reddit > self_reports", "self_reports > reddit"),
    "youtube_spam": ("psy > eminem", "eminem > lmfao"),
    "tech_debt_comments": ("argouml > jmeter", "hibernate > columba"),
    "star_ratings": ("restaurants > social_app",),
}
OTHER_WORK = {
    "airline_complaints": ("southwest > us_airways", "jetblue > united"),
    "airline_sentiment": ("united > virgin_america", "jetblue > southwest", "virgin_america > us_airways"),
    "github_issues": ("opencv > react", "vscode > tensorflow", "react > opencv"),
    "hate_platforms": ("twitter > stormfront", "youtube_reddit > twitter"),
    "youtube_spam": ("katyperry > shakira", "lmfao > psy"),
    "tech_debt_comments": ("jmeter > hibernate", "columba > argouml"),
    "star_ratings": ("social_app > restaurants",),
}
WIDE = {
    "hint3_curekart": ("authored > real_users",),
    "hint3_sofmattress": ("authored > real_users",),
    "policy_agendas": ("bill_titles > nyt_headlines",),
    "product_shops": ("com_shops > uk_ie_shops",),
    "mine_injuries": ("y2010 > y2014",),
    "news_years": ("y2012_2013 > y2018_2019",),
    "news_outlets": ("fox_news > npr",),
    "nyc_jobs": ("open_in_2019 > open_in_2024",),
    "crisis_tweets": ("alberta_floods > queensland_floods", "colorado_wildfires > boston_bombings"),
}
LANGUAGES = {
    "xsid_intents": ("en > de", "en > it", "en > zh"),
    "zh_shopping": ("hotel > books", "computer > hotel"),
}
# For the best quality, by corpus. They were written before any run.
QUESTIONS = {
    "airline_complaints": "What is this airline customer complaining about?",
    "airline_sentiment": "What is the sentiment of this tweet?",
    "github_issues": "What kind of issue is this?",
    "hate_platforms": "Is this hate speech?",
    "emotion_genres": "Which emotion does the writer feel?",
    "youtube_spam": "Is this YouTube comment spam?",
    "tech_debt_comments": "Does this code comment admit technical debt, such as a hack or a to-do?",
    "star_ratings": "How many stars did the reviewer give?",
    "hint3_curekart": "What does this customer want?",
    "hint3_sofmattress": "What does this customer want?",
    "policy_agendas": "Which policy topic is this about?",
    "product_shops": "What kind of product is this?",
    "mine_injuries": "Which part of the body was injured?",
    "news_years": "Which political topic is this about?",
    "news_outlets": "Which political topic is this about?",
    "nyc_jobs": "Which field is this job in?",
    "crisis_tweets": "What kind of information does this disaster tweet give?",
}


@dataclass(frozen=True, eq=False)
class Task:
    """Labelled source rows and target rows. The target's labels are for scoring only."""

    name: str
    source: Rows
    source_labels: np.ndarray
    target: Rows
    target_labels: np.ndarray
    ngrams: int = 1
    # A mask of the target rows whose label is known, or None if all are.
    labelled: np.ndarray | None = None

    def scored(self, values: np.ndarray) -> np.ndarray:
        """Of one value for each target row, those that count towards a score."""
        return values if self.labelled is None else values[self.labelled]

    @property
    def is_text(self) -> bool:
        return isinstance(self.source, list)

    def matrices(self) -> tuple[Matrix, Matrix]:
        """Source and target features, for models that do not read text."""
        if isinstance(self.source, list):
            return tfidf(self.source, self.target, self.ngrams)
        return self.source, self.target

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write the source and the target as files that ``tfr fit`` reads.

        A target of partly labelled text is written without labels.
        """
        folder.mkdir(parents=True, exist_ok=True)
        return (
            write_rows(folder / "source", self.source, self.source_labels),
            write_rows(folder / "target", self.target, self.target_labels, self.labelled is None),
        )


def write_rows(stem: Path, rows: Rows, labels: np.ndarray, with_labels: bool = True) -> Path:
    if isinstance(rows, list):
        path = stem.with_suffix(".csv")
        table = pd.DataFrame({"text": rows, "label": labels} if with_labels else {"text": rows})
        # With CRLF as the terminator, a text holding a lone carriage return is quoted too.
        table.to_csv(path, index_label="id", lineterminator="\r\n")
        return path
    path = stem.with_suffix(".npz")
    if isinstance(rows, np.ndarray):
        np.savez(path, X=rows, y=labels)
    else:
        # The keys of scipy.sparse.save_npz, which has no room for the labels.
        csr = sparse.csr_matrix(rows)
        np.savez(
            path,
            format=b"csr",
            shape=csr.shape,
            data=csr.data,
            indices=csr.indices,
            indptr=csr.indptr,
            y=labels,
        )
    return path


def _thin(table: pd.DataFrame, thinning: Thinning) -> pd.DataFrame:
    keep = np.ones(len(table), dtype=bool)
    for label, step in thinning.items():
        positions = np.flatnonzero(table["label"] == label)
        keep[positions] = False
        if step:
            keep[positions[::step]] = True
    return table[keep]


def text_task(name: str, source: pd.DataFrame, target: pd.DataFrame, ngrams: int = 1) -> Task:
    source_labels, target_labels = (np.array(side["label"].tolist()) for side in (source, target))
    return Task(name, source["text"].tolist(), source_labels, target["text"].tolist(), target_labels, ngrams)


def _posts_on(
    posts: pd.DataFrame, topics: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    topic_of_group = {group: topic for topic in topics for group in groups[topic]}
    return posts.assign(label=posts["group"].map(topic_of_group)).dropna(subset="label")


def _topic_pairs(
    source_steps: tuple[int, int] = (1, 1), target_steps: tuple[int, int] = (1, 1), *, swapped: bool = False
) -> Iterator[Task]:
    """One task for each pair of topics; the steps thin the pair's first and second topic."""
    posts = load_posts()
    source_groups, target_groups = (
        (TARGET_GROUPS, SOURCE_GROUPS) if swapped else (SOURCE_GROUPS, TARGET_GROUPS)
    )
    for pair in combinations(TOPICS, 2):
        source = _thin(_posts_on(posts, pair, source_groups), dict(zip(pair, source_steps, strict=True)))
        target = _thin(_posts_on(posts, pair, target_groups), dict(zip(pair, target_steps, strict=True)))
        yield text_task(" vs ".join(pair), source, target)


def _four_topics(target_thinnings: Mapping[str, Thinning]) -> Iterator[Task]:
    posts = load_posts()
    source, target = (_posts_on(posts, TOPICS, groups) for groups in (SOURCE_GROUPS, TARGET_GROUPS))
    for name, thinning in target_thinnings.items():
        yield text_task(name, source, _thin(target, thinning))


def _amazon(
    pairs: Sequence[tuple[str, ...]],
    source_step: int = 1,
    target_step: int = 1,
    thinned: int = NEGATIVE_REVIEW,
) -> Iterator[Task]:
    """One task for each pair of product types; the steps thin the reviews with one label."""
    reviews = load_reviews()
    for source_product, target_product in pairs:
        source = _thin(reviews[reviews["domain"] == source_product], {thinned: source_step})
        target = _thin(reviews[reviews["domain"] == target_product], {thinned: target_step})
        yield text_task(f"{source_product} > {target_product}", source, target, ngrams=2)


def _jobs(corpora: Mapping[str, Sequence[str]]) -> Iterator[Task]:
    for corpus, pairs in corpora.items():
        for pair in pairs:
            source, target = (load_job_side(corpus, domain) for domain in pair.split(" > "))
            yield text_task(f"{corpus}, {pair}", source, target)


def _wide_jobs() -> Iterator[Task]:
    """A target keeps only the classes that its source has."""
    for corpus, pairs in WIDE.items():
        for pair in pairs:
            source, target = (load_job_side(corpus, domain) for domain in pair.split(" > "))
            yield text_task(f"{corpus}, {pair}", source, target[target["label"].isin(source["label"])])


def _small_sources() -> Iterator[Task]:
    """The source keeps five rows a class."""
    posts = _shuffled_posts()
    posts = posts.assign(label=posts["group"])
    sides: dict[str, tuple[pd.DataFrame, ...]] = {"20 groups": (posts[1000:], posts[:1000])}
    for corpus, pairs in (WORK | WIDE).items():
        if corpus not in ("hint3_sofmattress", "news_years", "star_ratings"):
            sides[f"{corpus}, {pairs[0]}"] = tuple(map(partial(load_job_side, corpus), pairs[0].split(" > ")))
    for name, (source, target) in sides.items():
        yield text_task(name, source.groupby("label").head(5), target[target["label"].isin(source["label"])])


def long_tail(n_classes: int, seed: int = 0) -> Task:
    """Generated, without a shift. Class sizes follow Zipf's law, and half the texts have no telling word."""
    random = np.random.default_rng(seed)
    sizes, uses = 1 / np.arange(1, n_classes + 1) ** 1.2, 1 / np.arange(1, 301)
    labels = random.choice(n_classes, 1000, p=sizes / sizes.sum())
    words = ["".join(random.choice([*ascii_lowercase], 6)) for _ in range(len(uses) + 8 * n_classes)]
    texts = []
    for label in labels:
        common = random.choice(len(uses), 6, p=uses / uses.sum())
        telling = len(uses) + 8 * label + random.choice(8, random.poisson(0.7))
        texts.append(" ".join(words[at] for at in random.permutation([*common, *telling])))
    rows = pd.DataFrame({"text": texts, "label": [f"queue {label}" for label in labels]})
    return text_task(f"long tail, {n_classes} classes", rows[:400], rows[400:])


def _harmful_shapes() -> Iterator[Task]:
    """Jobs on which adaptation has nothing to gain, and much to lose."""
    yield from map(long_tail, (12, 40))
    posts = _shuffled_posts()
    posts = posts.assign(text=posts["text"].str[:600], label=posts["group"].str.split(".").str[0])

    def of_groups(groups: Sequence[str], count: int) -> pd.DataFrame:
        return posts[posts["group"].isin(groups)].groupby("group").head(count)

    for source, target in (
        (("comp.graphics", "rec.autos"), ("comp.windows.x", "comp.sys.mac.hardware")),
        (("comp.graphics", "rec.autos"), ("rec.sport.hockey", "rec.motorcycles")),
        (("sci.med", "talk.politics.guns"), ("sci.space", "sci.electronics")),
        (("rec.sport.hockey", "talk.politics.guns"), ("talk.politics.mideast", "talk.religion.misc")),
    ):
        name = f"one class, {' and '.join(source)} > {' and '.join(target)}"
        yield text_task(name, of_groups(source, 150), of_groups(target, 200))
    for corpus, domain, label in (
        ("airline_sentiment", "united", "negative"),
        ("youtube_spam", "eminem", "ham"),
    ):
        source = load_job_side(corpus, WORK[corpus][0].split(" > ")[0])
        target = load_job_side(corpus, domain)
        yield text_task(f"one class, {corpus}", source, target[target["label"] == label])
    for corpus, domain in (
        ("airline_complaints", "united"),
        ("hate_platforms", "twitter"),
        ("product_shops", "com_shops"),
        ("mine_injuries", "y2010"),
        ("news_years", "y2012_2013"),
        ("nyc_jobs", "open_in_2019"),
    ):
        rows = load_job_side(corpus, domain)
        yield text_task(f"no shift, {corpus}", rows[::2], rows[1::2])


def _shuffled_posts() -> pd.DataFrame:
    return load_posts().sample(frac=1, random_state=0)


def _without_shift() -> Iterator[Task]:
    """Both sides are drawn from the same groups, so there is nothing to undo."""
    posts = _shuffled_posts()
    groups = {topic: SOURCE_GROUPS[topic] + TARGET_GROUPS[topic] for topic in TOPICS}
    for pair in combinations(TOPICS, 2):
        rows = _posts_on(posts, pair, groups)
        yield text_task(f"{pair[0]} vs rare {pair[1]}", rows[:1000], _thin(rows[1000:3000], {pair[1]: 9}))
    short = posts.assign(label=posts["group"], text=posts["text"].str.split().str[:40].str.join(" "))
    for name, rows in {"20 groups, a fifth": short[: len(short) // 5], "20 groups": short}.items():
        yield text_task(name, rows[::2], rows[1::2])


def _small_topic_pairs() -> Iterator[Task]:
    """With 1,000 posts a side, the target's clusters are much fainter than with all of them."""
    posts = _shuffled_posts()
    for pair in combinations(TOPICS, 2):
        source, target = (_posts_on(posts, pair, groups)[:1000] for groups in (SOURCE_GROUPS, TARGET_GROUPS))
        yield text_task(" vs ".join(pair), source, target)
    mixed = (
        {"rec": ("rec.autos", "rec.sport.baseball"), "sci": ("sci.med", "sci.crypt")},
        {"rec": ("rec.motorcycles", "rec.sport.hockey"), "sci": ("sci.space", "sci.electronics")},
    )
    yield text_task("rec vs sci, regrouped", *(_posts_on(posts, ("rec", "sci"), own)[:1000] for own in mixed))


def new_class_tasks() -> Iterator[tuple[Task, str]]:
    """Each with the class that only its target has. Among topics, that is a fifth of the target."""
    posts = _shuffled_posts()
    for *pair, new, rows in (
        ("comp", "rec", "talk", None),
        ("comp", "rec", "talk", 1000),
        ("rec", "talk", "sci", 1000),
        ("sci", "talk", "comp", 1000),
    ):
        source, target = (_posts_on(posts, pair, groups)[:rows] for groups in (SOURCE_GROUPS, TARGET_GROUPS))
        target = pd.concat([target, _posts_on(posts, [new], TARGET_GROUPS)[: len(target) // 4]])
        name = f"{pair[0]} vs {pair[1]}, and {new}" + (f", {rows:,} posts" if rows else "")
        yield text_task(name, source, target.sample(frac=1, random_state=0)), new
    for corpus, *domains, new in (
        ("airline_complaints", "united", "southwest", "lost_luggage"),
        ("emotion_genres", "reddit", "self_reports", "fear"),
        ("github_issues", "tensorflow", "opencv", "question"),
    ):
        source, target = (load_job_side(corpus, domain) for domain in domains)
        yield text_task(f"{corpus}, {new}", source[source["label"] != new], target), new


def _products_to_films() -> Iterator[Task]:
    task = text_task("Amazon > IMDB", load_reviews(), load_film_reviews())
    yield replace(task, labelled=task.target_labels != UNLABELLED_REVIEW)


def _unit_rows(name: str) -> tuple[Matrix, np.ndarray]:
    rows, labels = load_matrix(name)
    return normalize(rows), labels


def _ordered_pairs(domains: Mapping[str, tuple[Matrix, np.ndarray]]) -> Iterator[Task]:
    for source, target in permutations(domains, 2):
        yield Task(f"{source} > {target}", *domains[source], *domains[target])


def _reuters() -> Iterator[Task]:
    for pair in ("orgs_people", "orgs_places", "people_places"):
        source, target = _unit_rows(f"reuters/{pair}_src.npz"), _unit_rows(f"reuters/{pair}_tar.npz")
        yield Task(pair.replace("_", " vs "), *source, *target)


def _office() -> Iterator[Task]:
    domains = {}
    for name in ("amazon", "caltech", "dslr", "webcam"):
        counts, labels = load_matrix(f"office_caltech_surf/{name}.npz")
        domains[name] = normalize(StandardScaler().fit_transform(normalize(counts, norm="l1"))), labels
    yield from _ordered_pairs(domains)


def _digits() -> Iterator[Task]:
    yield from _ordered_pairs({name: _unit_rows(f"usps_mnist/{name}.npz") for name in ("usps", "mnist")})


def _skewed_digits() -> Iterator[Task]:
    for task in _digits():
        kept = _thin(pd.DataFrame({"label": task.target_labels}), dict.fromkeys(range(1, 11, 2), 4)).index
        yield replace(task, target=np.asarray(task.target)[kept], target_labels=task.target_labels[kept])


SUITES: dict[str, Callable[[], Iterator[Task]]] = {
    "work": partial(_jobs, WORK),
    "wide": _wide_jobs,
    "harms": _harmful_shapes,
    "small-source": _small_sources,
    "languages": partial(_jobs, LANGUAGES),
    "no-shift": _without_shift,
    "newsgroups": _topic_pairs,
    "newsgroups-small": _small_topic_pairs,
    "newsgroups-4": partial(_four_topics, {"all four topics": {}}),
    "newsgroups-skewed": partial(_topic_pairs, target_steps=(4, 1)),
    "newsgroups-rare": partial(_topic_pairs, target_steps=(1, 9)),
    "newsgroups-skewed-source": partial(_topic_pairs, source_steps=(4, 1)),
    "newsgroups-skewed-both": partial(_topic_pairs, source_steps=(4, 1), target_steps=(4, 1)),
    "newsgroups-4-skewed": partial(
        _four_topics,
        {"little talk": {"talk": 5}, "little comp and rec": {"comp": 4, "rec": 2}, "no sci": {"sci": 0}},
    ),
    "amazon": partial(_amazon, PRODUCT_PAIRS),
    "amazon-skewed": partial(_amazon, PRODUCT_CYCLE, target_step=4),
    "amazon-skewed-both": partial(_amazon, PRODUCT_CYCLE, source_step=4, target_step=4),
    "reuters": _reuters,
    "office": _office,
    "digits": _digits,
    "reviews-108k": _products_to_films,
    "newsgroups-rare-first": partial(_topic_pairs, target_steps=(9, 1)),
    "newsgroups-swapped-skewed": partial(_topic_pairs, target_steps=(1, 6), swapped=True),
    "amazon-skewed-positive": partial(
        _amazon, [pair[::-1] for pair in PRODUCT_CYCLE], target_step=4, thinned=1 - NEGATIVE_REVIEW
    ),
    "digits-skewed": _skewed_digits,
    "work-others": partial(_jobs, OTHER_WORK),
}
