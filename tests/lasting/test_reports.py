"""Estimates by segment, and of the change between two runs."""

from itertools import combinations, starmap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.evidence import FIT, TARGET, TRUTH, fresh_review
from tests.support.reviews import CLASSES, tickets
from tests.support.wider import tagged
from tfr_dist import InputError, Review, open_run

REGIONS = np.where(TARGET.label == "fault", "north", np.array(["=south", "north", ""])[TARGET.index % 3])
SOUTH = REGIONS == "=south"


def test_intervals_by_segment_hold_and_tell_segments_apart():
    held = []
    for seed in range(10):
        review = fresh_review()
        review.answer(TRUTH[review.audit(150, seed=seed).id])
        is_right = review.predictions().prediction == TARGET.label
        table = review.segments(pd.Series(REGIONS, name="region")).set_index("region")
        for name, row in table.iterrows():
            inside = name.replace("(blank)", "") == REGIONS
            truths = {"accuracy": is_right, **{f"share_{own}": TARGET.label == own for own in CLASSES}}
            held += [
                row[f"{key}_low"] <= own[inside].mean() <= row[f"{key}_high"] for key, own in truths.items()
            ]
        assert (table["rows"].sum(), table.audited.sum()) == (500, 150)
        assert table.share_fault_high["=south"] < table.share_fault_low["north"]
    assert np.mean(held) >= 0.95


def test_a_segment_without_audited_rows_has_no_interval_and_dates_become_months():
    review = fresh_review()
    drawn = review.audit(50).id
    review.answer(TRUTH[drawn])
    table = review.segments(TARGET.id.isin(drawn))
    assert table.accuracy_low.isna().tolist() == [True, False]
    assert table.accuracy[1] == 1
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(TARGET.index % 60, "D")
    assert review.segments(days).segment.tolist() == ["2024-01", "2024-02"]
    assert review.segments(TARGET.index % 12).segment.tolist() == list(map(str, range(12)))
    with pytest.raises(InputError, match="500 different values"):
        review.segments(TARGET.id)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--keep-columns",), ("--category", "Region")])
def test_the_column_is_found_in_the_run_or_where_the_target_was(tfr, flags):
    TARGET.assign(Region=REGIONS).to_csv("target.csv", index=False)
    pd.read_csv("source.csv").assign(Region="north").to_csv("source.csv", index=False)
    tfr(*FIT, *flags)
    if flags:
        Path("target.csv").unlink()
    assert "own guess" in tfr("report", "run", "--by", "region", "--out", "by.csv")
    assert pd.read_csv("by.csv").set_index("region")["rows"]["'=south"] == SOUTH.sum()
    tfr("report", "run", "--by", "region", "--out", "by.csv", refused="exists")
    tfr("report", "run", "--by", "colour", refused="no column 'colour'")


@pytest.mark.slow
def test_a_target_that_has_moved_or_changed_must_be_named(tfr, audited):
    TARGET.assign(region=REGIONS)[::-1].to_csv("target.csv", index=False)
    tfr("report", "run", "--by", "region", refused="in their order. Name a file")
    TARGET.assign(region=REGIONS).to_parquet("moved.parquet")
    assert "segments.csv" in tfr("report", "run", "--by", "region", "--target", "moved.parquet")
    found = pd.read_csv("run/segments.csv").drop(columns="region")
    pd.testing.assert_frame_equal(found, audited.segments(REGIONS).drop(columns="segment"), check_dtype=False)


def test_the_interval_of_a_change_holds():
    """Between two audits of one target, no share has moved."""
    reviews = [fresh_review() for _ in range(12)]
    for seed, review in enumerate(reviews):
        review.answer(TRUTH[review.audit(100, seed=seed).id])
    table = pd.concat(starmap(Review.compare, combinations(reviews, 2))).query("measure != 'accuracy'")
    assert ((table.change_low <= 0) & (table.change_high >= 0)).mean() >= 0.95
    assert (table.change_high - table.change_low).max() < 0.25


@pytest.mark.slow
def test_a_change_has_an_interval_once_both_runs_are_audited(tfr, audited):
    later = tickets(500, "chat", 2, (*CLASSES, "fault", "fault"))
    later.to_csv("later.csv", index=False)
    tfr("next", "run", "later.csv", "--out", "two")
    assert "yes" not in tfr("compare", "run", "two")
    assert pd.read_csv("two/comparison.csv").change_low.isna().all()
    review = open_run("two")
    review.answer(later.set_index("id").label[review.audit(200).id])
    review.answer({"chat-0": r"$\new"}, new_classes=[r"$\new"])
    assert "yes" in next(
        line for line in tfr("compare", "run", "two").splitlines() if line.startswith("fault")
    )
    table = pd.read_csv("two/comparison.csv").set_index("measure")
    assert (
        0.1
        < table.change_low["share_fault"]
        < table.change["share_fault"]
        < table.change_high["share_fault"]
        < 0.35
    )
    assert np.isnan(table.change[r"share_$\new"])
    assert Path("two/comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(("task", "measure"), [("tags", "share_urgent"), ("number", "mean")])
def test_tags_and_numbers_are_reported_and_compared(tfr, task, measure):
    rows = tagged(120, "mail", 0).assign(half=np.arange(120) % 2)
    rows = rows.assign(label=rows.label.str.len()) if task == "number" else rows
    rows.to_csv("rows.csv", index=False)
    tfr("fit", "rows.csv", "rows.csv", "--task", task, "--no-embed", "--out", "own")
    review = open_run("own")
    review.answer(rows.set_index("id").label.replace("", "none")[review.audit(60).id])
    tfr("report", "own", "--by", "half")
    table = pd.read_csv("own/segments.csv")
    assert (table[f"{measure}_low"] < table[f"{measure}_high"]).all()
    tfr("compare", "own", "own")
    assert pd.read_csv("own/comparison.csv").set_index("measure").change[measure] == 0
    tfr(*FIT)
    if task == "number":
        tfr("compare", "run", "own", refused="no class or tag in common")
