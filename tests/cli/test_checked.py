import pandas as pd

from tests.tables import read_csv, read_summary


def test_to_check_is_filled_in_and_passed_back(tfr, tickets):
    target = read_csv(tickets[1])
    target.assign(id="=" + target.id).to_csv("target.csv", index=False)
    tfr("fit", tickets[0], "target.csv", "--out", "first")
    tfr(
        "fit",
        tickets[0],
        "target.csv",
        "--out",
        "x",
        "--checked",
        "first/to_check.csv",
        refused="has a label",
    )

    sheet = read_csv("first/to_check.csv")
    # Against the model's own opinion, so that keeping them shows.
    sheet.loc[:4, "label"] = sheet.prediction[:5].map({"billing": "fault"}).fillna("billing")
    sheet.to_csv("answers.csv", index=False, sep=";")
    tfr("fit", tickets[0], "target.csv", "--out", "second", "--checked", "answers.csv")
    predictions = read_csv("second/predictions.csv").set_index("id").prediction
    assert predictions[sheet.id[:5]].tolist() == sheet.label[:5].tolist()
    assert read_summary("second")["scores"]["rows"] == len(target) - 5
    assert not set(sheet.id[:5]) & set(read_csv("second/to_check.csv").id)


def test_an_unknown_id_is_named(tfr, tickets):
    pd.DataFrame({"id": ["nobody"], "label": ["fault"]}).to_csv("answers.csv", index=False)
    tfr("fit", *tickets, "--out", "run", "--checked", "answers.csv", refused="the id 'nobody'")
