"""What labelling tools, Hugging Face, surveys, trackers and mail programs export, and its rows."""

import json
import re
from email.message import EmailMessage

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

from tests.data.saved import PIECE_BYTES, archive, json_lines, opened, parquet, read, saved, workbook, written
from tfr_dist.data.table import UNREAD
from tfr_dist.data.totals import ends_in_total
from tfr_dist.errors import InputError

TEXTS = [f"the lamp in room {word} flickers" for word in "ABCDEFGH"]
ROWS = [(text, "ab"[at % 2]) for at, text in enumerate(TEXTS)]


def table_as(ending, records):
    """In CSV, lists are written as pandas writes them."""
    if ending == "csv":
        return written([records[0].keys(), *(own.values() for own in records)])
    return json_lines(records) if ending == "jsonl" else parquet(pa.Table.from_pylist(records))


@pytest.fixture
def labels(tmp_path):
    def labels(name, content, label="label", **parsing):
        table = opened(saved(tmp_path / name, content), **parsing)
        return [own for (own,) in read(tmp_path / name, None, table.require(label, "label"), **parsing)]

    return labels


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def labels_of(request, labels):
    def labels_of(columns, label="label", **parsing):
        rows = [
            {"text": "words"} | dict(zip(columns, own, strict=True))
            for own in zip(*columns.values(), strict=True)
        ]
        return labels(f"a.{request.param}", table_as(request.param, rows), label, **parsing)

    return labels_of


def test_only_what_prodigy_accepted_is_a_label(labels_of):
    columns = {"label": ["a", "b", "b", "b"], "Answer": ["accept", "reject", "ignore", "accept"]}
    assert labels_of(columns) == ["a", None, None, "b"]
    assert labels_of(columns, task="tags") == ["a", UNREAD, UNREAD, "b"]
    assert labels_of(columns, "answer") == columns["Answer"]
    choices = {"accept": [["a", "b"], [], ["a"]], "answer": ["accept", "accept", "ignore"]}
    assert labels_of(choices, task="tags") == ["a;b", None, UNREAD]
    assert labels_of({"label": ["a", "b"], "answer": ["Reject", "Paris"]}) == ["a", "b"]


def test_argillas_columns_give_the_commonest_submitted_answer(labels_of):
    given = [["a", "b", "a"], ["a", "b"], ["b", "b", "a"], None]
    states = [["submitted"] * 3, ["submitted"] * 2, ["draft", "discarded", "submitted"], None]
    columns = {"topic.responses": given, "topic.responses.users": states, "topic.responses.status": states}
    for label in ("label", "topic.responses"):
        assert labels_of(columns, label) == ["a", None, "a", None]
    columns["topic.responses"] = [[["a", "b"], ["a"], ["b", "a"]], [[], []], [["a"], ["a"], ["b"]], None]
    assert labels_of(columns, task="tags") == ["a;b", None, "b", UNREAD]


def argilla(answers):
    return {
        "fields": {"text": "words"},
        "responses": {"topic": [{"value": own} for own in answers]} if answers else {},
    }


def label_studio(answers):
    results = ([{"from_name": "topic", "value": {"choices": own}}] if own else [] for own in answers)
    return {"data": {"text": "words"}, "annotations": [{"result": own} for own in results]}


@pytest.mark.parametrize(
    ("tool", "question"), [(argilla, "responses.topic"), (label_studio, "annotations.topic")]
)
def test_one_rule_for_the_answers_inside_a_row(labels, tool, question):
    rows = [[], [["a"], ["b"], ["a"]], [["a"], ["b"]], [[]], [["b", "a"], ["a", "b"], []], [[], [], ["a"]]]
    content = json.dumps(list(map(tool, rows)))
    for label in ("label", question):
        assert labels("a.json", content, label) == [None, "a", None, None, "a;b", "a"]
        assert labels("a.json", content, label, task="tags") == [UNREAD, "a", UNREAD, None, "a;b", None]


def test_label_studios_csv_marks_an_unread_row(labels_of):
    assert labels_of({"label": ["a", None, None], "annotation_id": [1, 2, None]}, task="tags") == [
        "a",
        None,
        UNREAD,
    ]


def test_a_message_offers_only_fields_that_can_be_read(labels):
    content = json_lines([{"text": "x", "label": {"name": "a", "by": {"user": "b"}, "spans": [[0, 1]]}}] * 2)
    with pytest.raises(InputError, match=r"Its fields are: 'label\.name'\.$"):
        labels("a.jsonl", content + '\n{"label": "a"}')


def hugging_face(codes, feature):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    return pa.table({"text": TEXTS[: len(codes)], "label": codes}, metadata=metadata)


def stream_of(table):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, 2)
    return sink.getvalue().to_pybytes()


def feather_of(table):
    feather.write_feather(table, sink := pa.BufferOutputStream(), chunksize=2)
    return sink.getvalue().to_pybytes()


NAMES = {"names": ["wiring", "bulb"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    ("name", "save"), [("a.parquet", parquet), ("a.arrow", stream_of), ("a.feather", feather_of)]
)
def test_class_numbers_become_their_names(labels, name, save):
    content = save(hugging_face([1, 0, -1, None], NAMES))
    assert labels(name, content) == ["bulb", "wiring", None, None]
    assert labels(name, content, task="number") == ["1", "0", None, None]
    for feature in ([NAMES], {"feature": NAMES, "_type": "List"}):
        assert labels(name, save(hugging_face([[0, 1], [1, 0]], feature)), task="tags") == [
            "wiring;bulb",
            "bulb;wiring",
        ]
    with pytest.raises(InputError, match="row 3 has the class number 2"):
        labels(name, save(hugging_face([0, 1, 2], NAMES)))
    with pytest.raises(InputError, match="damaged"):
        labels(name, content[:-30])


def test_a_saved_dataset_is_read_without_its_descriptions_and_one_split_at_a_time(tmp_path):
    shard = stream_of(hugging_face([1, 0], NAMES))
    for name, content in {
        "data-00000-of-00001.arrow": shard,
        "cache-0a1b.arrow": shard,
        "state.json": "{}",
        "dataset_info.json": "{}",
    }.items():
        saved(tmp_path / "train" / name, content)
    saved(tmp_path / "dataset_dict.json", "{}")
    assert read(tmp_path / "train") == [(TEXTS[0], "bulb"), (TEXTS[1], "wiring")]
    with pytest.raises(InputError, match=re.escape(f"splits. Name one, such as {tmp_path}/train.")):
        read(tmp_path)


@pytest.mark.parametrize("flag", [int, float, bool])
def test_a_list_of_flags_names_tags_by_position(labels_of, flag):
    rows = [list(map(flag, row)) for row in ([1, 0, 1], [0, 0, 0], [0, 1, 0])]
    assert labels_of({"label": rows}, task="tags") == ["0;2", None, "1"]


def test_lists_of_tags_numbers_are_not_flags(labels_of):
    assert labels_of({"label": [[0, 1], [1], [0]]}, task="tags") == ["0;1", "1", "0"]
    assert labels_of({"label": [[0, 1], [1, 2]]}, task="tags") == ["0;1", "1;2"]
    with pytest.raises(InputError, match="row 3: the list of 0 and 1 has length 2, not 3"):
        labels_of({"label": [[0, 1, 1], [1, 0, 0], [0, 1]]}, task="tags")


@pytest.mark.parametrize(("on", "off"), [(1, 0), (0.8, 0.3), (True, False), ("Yes", "no"), ("x", None)])
def test_a_column_for_each_tag(labels_of, on, off):
    columns = {"bulb": [on, off, on], "Wet, cold": [on, off, off]}
    assert labels_of(columns, 'BULB,"wet, cold"', task="tags") == ["bulb;Wet, cold", None, "bulb"]


def test_columns_of_tags_that_cannot_be_used(labels_of):
    columns = {"a": [1, 0, -1], "b": [1, 1, 0]}
    assert labels_of(columns, "a,b", task="tags") == ["a;b", "b", UNREAD]
    for changed, label, task, cause in [
        ({}, "a,b", "classes", "row 1 has several labels.*`task='tags'`"),
        ({}, "a,c", "tags", "no column 'c'"),
        ({"b": [1, 7, 0]}, "a,b", "tags", "row 2 has '7' for the label 'b'"),
        ({"a": ["ja", "nein", "ja"], "b": ["ja"] * 3}, "a,b", "tags", "only 'ja', 'nein'. Write 1 and 0"),
    ]:
        with pytest.raises(InputError, match=cause):
            labels_of(columns | changed, label, task=task)


def test_an_object_of_scores(labels_of):
    columns = {"cats": [{"a": 0.9, "b": 0.6}, {"a": 0.1, "b": 0.4}, {"a": 0.0, "b": 0.0}]}
    assert labels_of(columns, "cats", task="tags") == ["a;b", None, None]
    assert labels_of(columns, "cats") == ["a", "b", None]


@pytest.mark.parametrize(
    "cell",
    [
        '{"choices": ["low hum", "it\'s"]}',
        '["low hum","it\'s"]',
        """['low hum', "it's"]""",
        """['low hum'\n "it's"]""",
        """('low hum', "it's")""",
        """[np.str_('low hum'), "it's"]""",
        "<low hum><it's>",
    ],
)
def test_a_list_written_in_a_cell(labels, cell):
    content = written([["text", "label"], ["x", cell], ["y", "[]"], ["z", "plain"], ["w", "set()"]])
    assert labels("a.csv", content, task="tags") == ["low hum;it's", None, "plain", None]


def test_brackets_in_the_name_of_a_class_stay(labels):
    names = ["[0,10]", "(10, 20]", "<unk>", "[deleted]", "(none)", "{other", "<=50K", "(1)"]
    assert labels("a.csv", written([["text", "label"], *zip(TEXTS, names, strict=True)])) == names


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_repeated_columns_are_one_field(tmp_path, ending):
    rows = [["Note", "Labels", "Note", "Labels"], ["it hums", "a", "still", "no"], ["", "", "dark", "b"]]
    path = saved(tmp_path / f"a.{ending}", written(rows) if ending == "csv" else workbook(rows=rows))
    assert read(path, "Note", "Labels", task="tags") == [("it hums\n\nstill", "a;no"), ("dark", "b")]


QUALTRICS = [["Your words", "Topic given"], ['{"ImportId":"QID1_TEXT"}', '{"ImportId":"QID2"}']]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("extra", [QUALTRICS, [["Open-Ended Response", "Response"]]])
def test_a_surveys_further_header_rows_are_skipped(tmp_path, monkeypatch, ending, extra):
    monkeypatch.setattr(PIECE_BYTES, 60)
    rows = [["text", "label"], *extra, *ROWS]
    path = saved(tmp_path / f"a.{ending}", written(rows) if ending == "csv" else workbook(rows=rows))
    assert read(path) == ROWS
    assert f"row {len(extra) + 1}" in opened(path).remarks[0]


@pytest.mark.parametrize("second", [["Response ID", "Your words", "Topic"], ["Number", "Your words", ""]])
def test_a_second_header_row_without_a_mark_needs_the_flag(tmp_path, second):
    rows = [["ResponseId", "text", "label"], second, *([at, *row] for at, row in enumerate(ROWS))]
    path = saved(tmp_path / "a.csv", written(rows))
    with pytest.raises(InputError, match=r"row 2.*`data_row='3'`.*`data_row='2'`"):
        read(path)
    assert read(path, data_row=3) == ROWS
    assert read(path, data_row=2)[1:] == ROWS


def message(body, **content):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "a@example.org", "Lumière"
    mail.set_content(body, **content)
    mail.add_attachment("not this", filename="notes.txt")
    return mail.as_bytes()


def test_mail_is_its_subject_and_decoded_text(tmp_path):
    for at, content in enumerate(
        [
            message("très sombre", cte="base64"),
            message("très sombre", charset="iso-8859-1", cte="quoted-printable"),
            message("très sombre", charset="cp1252", cte="8bit"),
            b"\xef\xbb\xbf" + message("très sombre", cte="8bit").replace(b"utf-8", b"unknown-8bit"),
            message("<style>p {}</style><p>tr&egrave;s<br>sombre</p>", subtype="html"),
        ]
    ):
        path = saved(tmp_path / "inbox" / "bulb" / f"{at}.EML", content)
    assert read(tmp_path / "inbox") == [("Lumière\n\ntrès sombre", "bulb")] * 5
    assert read(path, label=None) == [("Lumière\n\ntrès sombre",)]


RECORDS = [{"body": text, "kind": label} for text, label in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"count": 8, "tickets": RECORDS, "errors": []}) + "\n\n",
        json.dumps({"result": {"tickets": RECORDS}}, indent=1),
        '{"tickets": [\n' + ",\n".join(map(json.dumps, RECORDS)) + "\n]}",
    ],
)
def test_the_rows_inside_an_object(tmp_path, monkeypatch, content):
    monkeypatch.setattr(PIECE_BYTES, 60)
    saved(tmp_path / "page-1.json", content)
    saved(tmp_path / "page-2.json", '{"tickets": [], "count": 0}')
    assert read(tmp_path, "body", "kind") == ROWS
    assert "tickets'" in opened(tmp_path).remarks[0]


def test_of_several_lists_a_flag_chooses_and_a_row_stays_a_row(tmp_path):
    path = saved(tmp_path / "a.json", json.dumps({"title": "all", "tickets": RECORDS, "users": [{"id": 1}]}))
    with pytest.raises(InputError, match=r"'tickets', 'users'\. Name one with `sheet`"):
        opened(path)
    assert read(path, "body", "kind", sheet="tickets") == ROWS
    assert read(path, "title", None, named=("title",)) == [("all",)]


def test_a_zip_of_json_lines_is_read_as_a_folder(tmp_path):
    members = {"b.jsonl": json_lines(RECORDS[3:]), "a.jsonl": json_lines(RECORDS[:3])}
    assert read(saved(tmp_path / "a.zip", archive(members)), "body", "kind") == ROWS
    with pytest.raises(InputError, match=r"a\.zip \(c\.jsonl\), line 1"):
        read(saved(tmp_path / "a.zip", archive(members | {"c.jsonl": "{"})), "body", "kind")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.arff", "@relation lamps\n@data\n'it hums',a\n", "ARFF.*Save it as CSV"),
        ("a.mbox", "From a\n", r"mailbox.*\.eml"),
        ("a.eml", "just some words", "no e-mail headers"),
        ("a.csv", "text,label\nx,a\nit\r\rhums,b\n", "line 3: a cell holds a carriage return"),
        ("a.csv", "label,text\r\na,x\r\nb,it\rhums\r\n", "line 3: a cell holds a carriage return"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path / name, content), label=None)


def test_the_glob_that_a_message_advises_finds_the_table(tmp_path):
    saved(tmp_path / "about.json", "{}")
    saved(tmp_path / "notes.txt", "some words")
    saved(tmp_path / "2024" / "a.CSV.zip", archive({"a.csv": written([["text", "label"], *ROWS])}))
    with pytest.raises(InputError, match="glob") as caught:
        read(tmp_path)
    assert read(tmp_path / str(caught.value).split("'")[-2]) == ROWS


@pytest.mark.parametrize("total", [("Total", "8"), ("Grand total:", "8 rows"), ("", "TOTAL"), ("8", "Summe")])
def test_a_totals_row_has_no_label(tmp_path, total):
    rows = [*ROWS, ("Total", "a"), ("total darkness in the hall", "8")]
    assert read(
        saved(
            tmp_path / "a.csv",
            written([["text", "label"], total, *rows]),
        ),
        data_row=2,
    ) == [(total[0], None), *rows]


def test_nor_under_columns_of_tags(tmp_path):
    path = saved(tmp_path / "a.csv", "text,a,b\nx,1,0\ny,1,1\nTotal,2,1\n")
    assert [label for _, label in read(path, label="a,b", task="tags")] == ["a", "a;b", UNREAD]


@pytest.mark.parametrize(
    ("above", "last", "is_total"),
    [("ab", "7", True), ("01", "12", True), ("01", "6", True), ("01", "2", False), ("ab", "c", False)],
)
def test_a_total_in_any_language(above, last, is_total):
    assert ends_in_total(np.array([*above * 6, last], object)) == is_total


def test_mail_with_an_empty_plain_part_is_read_from_its_html(tmp_path):
    (mail := EmailMessage()).set_content("")
    mail.add_alternative("<p>it hums</p>", subtype="html")
    assert read(saved(tmp_path / "a.eml", mail.as_bytes()), label=None) == [("it hums",)]


def test_label_studios_own_id_gives_way_to_the_users(tmp_path):
    tasks = [
        label_studio([["a"]]) | {"id": 7, "data": {"text": "words", **own}} for own in ({"id": "mine"}, {})
    ]
    assert [row[0] for row in read(saved(tmp_path / "a.json", json.dumps(tasks)), id="id")] == ["mine", "7"]


def test_label_studios_csv_has_taxonomies_and_ratings(labels):
    cells = '[{"taxonomy": [["lamp", "bulb"]]}]', '[{"rating": 4}]'
    assert labels("a.csv", written([["text", "label"], *zip(TEXTS, cells, strict=False)])) == [
        "lamp/bulb",
        "4",
    ]


def test_the_options_of_a_surveys_question_are_its_tags(labels):
    rows = [["text", "Which?", ""], ["Open-Ended Response", "a", "b"], ["x", "a", "b"], ["y", "", "b"]]
    assert labels("a.csv", written(rows), "Which?", task="tags") == ["a;b", "b"]


def test_columns_of_codes_or_of_mostly_missing_names(labels_of):
    assert labels_of({"a": ["1", None], "b": ["2", "2"]}, "a,b", task="tags") == ["a;b", "b"]
    assert labels_of({"one": [*"pqr"], "two": ["NA", "NA", "s"]}, "one,two", task="tags") == ["p", "q", "r;s"]


def test_a_files_last_few_rows_are_read_as_its_first_were(labels_of, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.header.BATCH_ROWS", 4)
    assert labels_of({"label": [[2], [0, 3], [1], [2], [0, 1]]}, task="tags")[-1] == "0;1"
    assert labels_of({"one": [*"pqrsp"], "two": [*"qrspx"]}, "one,two", task="tags")[-1] == "p;x"


def test_a_caption_among_the_ids_marks_a_total_too(tmp_path):
    path = saved(tmp_path / "a.csv", "id,text,a,b\n1,x,1,0\nTotal,,10,10\n")
    assert [row[-1] for row in read(path, label="a,b", id="id", task="tags")] == ["a", UNREAD]
