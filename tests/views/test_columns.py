"""Categories and numbers beside the documents."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.commands import attempt, tfr
from tfr_dist import TFR, InputError, Review, TFRRegressor, load, sweep
from tfr_dist.views import Number

COLUMNS = {"category": "plan", "number": ["paid"], "embed": False}
FLAGS = "--no-embed --category plan --number paid"


def tickets(count, seed):
    """The text tells nothing. A free plan is routine, and otherwise a large amount is urgent."""
    random = np.random.default_rng(seed)
    plans, is_large = random.choice(["gold", "free"], count, p=[0.7, 0.3]), random.random(count) < 0.5
    return pd.DataFrame(
        {
            "text": [" ".join(f"word{own}" for own in random.integers(30, size=6)) for _ in range(count)],
            "plan": plans,
            "paid": np.round(random.uniform(1, 5, count) * np.where(is_large, 1000, 100), 2),
            "label": np.where(plans == "free", "routine", np.where(is_large, "urgent", "soon")),
        }
    )


SOURCE, TARGET = tickets(150, 0), tickets(80, 1)


def fit(source=SOURCE, target=TARGET, **settings):
    return TFR(**COLUMNS | settings).fit(source, SOURCE["label"], target)


def read(*cells):
    view = Number("paid")
    return view.numbers(cells, view.decimal_mark(cells, np.zeros(0), "a file"), "a file")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.50", "$1,200", "-$5", "$-5", "US$ 7", "7 EUR", "USD 7"], [1234.5, 1200, -5, -5, 7, 7, 7]),
        (["1.234,50 €", "1.200", "1\u202f234,5", "1'234", ",5"], [1234.5, 1200, 1234.5, 1234, 0.5]),
        (
            ["(500)", "($1,500.00)", "500-", "\u22125", "12 %", "(2.5%)"],
            [-500, -1500, -500, -5, 0.12, -0.025],
        ),
        (["1.2E+3", "1e-05", ".5", "1,23,456", " 7 ", "TRUE", "false"], [1200, 1e-5, 0.5, 123456, 7, 1, 0]),
        (["1.200", "950"], [1200, 950]),
        (["1,200", "950"], [1200, 950]),
        (["1.200", "0.950", "950"], [1.2, 0.95, 950]),
        (["1,200", "0,950"], [1.2, 0.95]),
        (["", " ", "N/A", "nan", "-", " $ - ", "#DIV/0!", "#N/A", "NULL", "inf"], [np.nan] * 10),
    ],
)
def test_numbers_are_read_as_spreadsheets_write_them(cells, numbers):
    assert_allclose(read(*cells), numbers)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_reads_back_in_any_locale(cents, marks):
    cells = [f"{own / 100:,.2f}".translate(str.maketrans(",.", marks)) for own in cents]
    assert_allclose(read(*cells), np.array(cents) / 100)


@pytest.mark.parametrize("cell", ["ten", "2024-01-05", "5.1.2024", "3-5", "12 kg", "1,2,3", "USD", "1e999x"])
def test_anything_else_is_named(cell):
    with pytest.raises(InputError, match=f"'paid' has '{cell}', which is not a number"):
        read("1", cell)


def test_columns_add_to_the_chosen_views_and_a_saved_model_reads_them(tmp_path):
    model = fit()
    assert list(model.views_) == ["words", "characters", "plan", "paid"]
    assert model.score(TARGET, TARGET["label"]) > 0.9
    assert fit(category=(), number=()).score(TARGET, TARGET["label"]) < 0.6
    assert set(model.homophily_) == {"words", "characters"}
    model.save(tmp_path / "model.tfr")
    assert_array_equal(load(tmp_path / "model.tfr").predict(TARGET), model.transduction_)


@pytest.mark.slow
def test_spelling_changes_nothing():
    german = [f"{own:,.2f} €".translate(str.maketrans(",.", ".,")) for own in TARGET["paid"]]
    respelled = TARGET.assign(plan=" " + TARGET["plan"].str.upper(), paid=german)
    assert_array_equal(fit(target=respelled).transduction_, fit().transduction_)


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "marks"), [(10, ".,"), (10, ",."), (0.01, ".,"), (0.01, ",.")])
def test_cells_that_could_all_be_read_in_two_ways_are_read_as_the_source_s_sizes_suggest(factor, marks):
    source, target = (
        own.assign(paid=(factor * own["paid"]).round(3 * (factor < 1))) for own in (SOURCE, TARGET)
    )
    cells = (
        target["paid"]
        .map(("{:,.3f}" if factor < 1 else "{:,.0f}").format)
        .str.translate(str.maketrans(",.", marks))
    )
    assert_array_equal(
        fit(source, target.assign(paid=cells)).transduction_, fit(source, target).transduction_
    )


def grouped(frame, marks):
    """In whole numbers, which do not show what a point or a comma means."""
    return frame.assign(paid=frame["paid"].map("{:,.0f}".format).str.translate(str.maketrans(",.", marks)))


@pytest.mark.parametrize(("fitted", "new"), [(",.", ".,"), (".,", ",.")])
def test_new_rows_may_group_their_thousands_otherwise_than_the_target(fitted, new):
    model, rows = fit(target=grouped(TARGET, fitted)), grouped(TARGET, new)
    assert_array_equal(model.predict(rows), model.transduction_)
    large = int(np.flatnonzero(TARGET["label"] == "urgent")[0])
    assert model.predict(rows[large : large + 1]).tolist() == ["urgent"]


def test_a_stored_fraction_is_never_taken_for_thousands():
    model = fit(target=grouped(TARGET, ".,"))
    assert model.predict(pd.DataFrame({"text": ["word1"], "plan": "gold", "paid": 4.438})).tolist() == [
        "soon"
    ]


@pytest.mark.slow
def test_each_source_has_its_own_decimal_mark(tmp_path):
    grouped(SOURCE[:70], ".,").to_csv(tmp_path / "one.csv", index=False)
    SOURCE[70:].to_csv(tmp_path / "two.csv", index=False)
    TARGET.to_csv(tmp_path / "target.csv", index=False)
    tfr(f"fit {tmp_path}/one.csv {tmp_path}/two.csv {tmp_path}/target.csv --out {tmp_path}/run {FLAGS}")
    assert load(tmp_path / "run/model.tfr").predictor_.encoders["paid"].values.min() >= 100


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["{:.1f}".format, "{:05}".format, bool])
def test_a_code_is_the_same_however_a_spreadsheet_spells_it(spelling):
    source, target = (own.assign(plan=(own["plan"] == "gold").astype(int)) for own in (SOURCE, TARGET))
    model = fit(source, target.assign(plan=target["plan"].map(spelling)))
    assert_array_equal(model.transduction_, fit().transduction_)
    assert "column" not in " ".join(model.warnings_)


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ({"plan": "Gold plan"}, "share no value in the column 'plan'"),
        ({"paid": ""}, "target seems to have no"),
    ],
)
def test_a_column_that_cannot_help_is_named(cells, note):
    assert note in " ".join(fit(target=TARGET.assign(**cells)).warnings_)


def test_gaps_and_unseen_values_leave_the_other_column_to_decide():
    rows = pd.DataFrame(
        {"text": "word1", "plan": ["free", "free", None, "new"], "paid": [None, 10**9, 4e3, 4e3]}
    )
    assert fit().predict(rows).tolist() == ["routine", "routine", "urgent", "urgent"]


@pytest.mark.slow
def test_a_table_without_documents_is_read_by_its_columns():
    source, target = (own.drop(columns="text") for own in (SOURCE, TARGET))
    assert fit(source, target).score(target, TARGET["label"]) > 0.9
    assert list(fit(source, target, number=()).views_) == ["features", "plan"]
    model = TFRRegressor(category="plan", number="paid").fit(source, source["plan"].eq("gold") * 5, target)
    assert_allclose(model.transduction_, target["plan"].eq("gold") * 5, atol=0.5)


def test_answers_and_explanations_take_the_columns_along():
    review = Review(fit(), SOURCE, SOURCE["label"], TARGET)
    review.answer({row: TARGET["label"][row] for row in review.to_check()["id"][:10]})
    assert (review.predictions()["prediction"] == TARGET["label"]).mean() > 0.9
    shown = review.to_check().iloc[0]
    assert shown["text"] == "{text}\n\nplan: {plan}\n\npaid: {paid:g}".format(**TARGET.iloc[shown["id"]])
    free = review.explain(int(np.flatnonzero(TARGET["plan"] == "free")[0]))
    assert free["words_for"][0]["word"] == "plan: free"
    assert "plan: " in free["nearest"][0]["text"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"category": "tier"}, "no column 'tier'"),
        ({"category": "label"}, "holds the labels"),
        ({"category": "paid"}, "both a `category` and a `number`"),
        ({"category": "paid", "number": ()}, "No two rows share"),
        ({"category": (), "number": "plan"}, "which is not a number"),
        ({"number": 3}, "a column's name"),
    ],
)
def test_a_wrong_column_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit(SOURCE.assign(paid=range(150)), TARGET.assign(paid=range(150, 230)), **settings)


def test_documents_alone_have_no_columns():
    with pytest.raises(InputError, match="has no columns"):
        fit().predict(["word1 word2"])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOURCE.assign(town="Bern").to_csv("source.csv", index=False)
    TARGET.assign(town="Genf").to_csv("target.csv", index=False)
    TARGET.rename(columns={"plan": "tier", "paid": "sum"}).to_csv(
        "other.csv", sep=";", decimal=",", index=False
    )


def predictions(file):
    return pd.read_csv(file)["prediction"].tolist()


@pytest.mark.usefixtures("files")
@pytest.mark.slow
def test_the_command_names_unused_columns_and_takes_other_names(tmp_path):
    assert "Columns not used: 'town'. To use one, name it with --category or --number." in tfr(
        f"fit source.csv target.csv --out run {FLAGS}"
    )
    expected = fit().transduction_.tolist()
    tfr("predict run/model.tfr other.csv --out named.csv --category tier --number sum")
    tfr(f"fit source.csv other.csv --out renamed {FLAGS} --target-category tier --target-number sum")
    tfr("predict renamed/model.tfr other.csv --out recalled.csv")
    for file in ("run/predictions.csv", "named.csv", "renamed/predictions.csv", "recalled.csv"):
        assert predictions(file) == expected
    assert "--category" in attempt("predict run/model.tfr other.csv --out no.csv").output
    assert "not used" not in str(json.loads((tmp_path / "renamed/summary.json").read_text())["choices"])


@pytest.mark.usefixtures("files")
def test_a_cell_that_is_no_number_stops_a_dry_run():
    TARGET.assign(paid=["on request", *TARGET["paid"][1:]]).to_csv("target.csv", index=False)
    result = attempt(f"fit source.csv target.csv --dry-run {FLAGS}")
    assert result.exit_code
    assert "target.csv, the column 'paid' has 'on request'" in result.output


@pytest.mark.slow
@pytest.mark.usefixtures("files")
def test_a_sweep_takes_columns_and_tries_both_qualities(tmp_path):
    task = {"source": "source.csv", "target": "target.csv", "category": "plan", "number": ["paid"]}
    sweep({"tasks": [task], "methods": {"tfr": {"quality": ["fast", "best"]}}}, "run")
    results = pd.read_csv(tmp_path / "run/results.csv")
    assert len(results) == 3
    assert results["error"].isna().all()
    assert {"plan", "paid"} < set(load(next(tmp_path.rglob("model.tfr"))).views_)
