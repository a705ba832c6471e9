import pytest

from pipelines import audits, markdown
from pipelines.answers import Job
from tests.support.reviews import tickets
from tfr_dist import TFR, Review


@pytest.mark.slow
def test_the_tables_have_a_row_for_each_hard_case(monkeypatch, capsys):
    source, target = tickets(120, "mail", 0), tickets(400, "chat", 1)
    inputs = source.text, source.label, target.text
    review = Review(TFR(embed=False, adaptation="cautious").fit(*inputs), *inputs)
    monkeypatch.setattr(audits, "SIMULATED_DRAWS", 1)
    audits.print_tables([Job("tickets", review, target.label.to_numpy())], 1)
    intervals, routes = (
        {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}
        for table in markdown.parse(capsys.readouterr().out)
    )
    assert (len(intervals), len(routes)) == (9, 4)
    assert intervals["100 rows, as planned"]["accuracy has a value"] == "100"
    assert intervals["every mistake skipped"]["accuracy has a value"] == "0"
