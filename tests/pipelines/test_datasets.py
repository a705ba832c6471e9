from unittest.mock import Mock

import pytest
from sklearn.utils import Bunch

from pipelines import datasets
from pipelines.datasets import MissingDataError


@pytest.fixture(autouse=True)
def downloader(monkeypatch):
    monkeypatch.delenv("TFR_DATA", raising=False)
    mock = Mock()
    monkeypatch.setattr(datasets, "fetch_20newsgroups", mock)
    return mock


def test_downloaded_posts_keep_only_subject_and_body(downloader):
    downloader.return_value = Bunch(
        filenames=["cache/20news-bydate-train/sci.med/7", "cache/20news-bydate-test/rec.autos/12"],
        data=[
            "From: a@example.com\nSubject: Re: colds\nNewsgroups: sci.med\n\nAsk b.c@example.net.\n\nBye",
            "Lines: 1\n\nSubject: in the body",
        ],
    )

    assert datasets.load_posts().to_dict("list") == {
        "id": ["test/rec.autos/12", "train/sci.med/7"],
        "group": ["rec.autos", "sci.med"],
        "text": ["\nSubject: in the body", "Re: colds\nAsk user@example.org.\n\nBye"],
    }


def test_a_failed_download_points_to_the_docs(downloader):
    downloader.side_effect = OSError("no route")
    with pytest.raises(MissingDataError, match=r"no route.*docs/data\.md"):
        datasets.load_posts()


def test_other_sets_need_the_data_folder():
    with pytest.raises(MissingDataError, match=r"Set TFR_DATA.*docs/data\.md"):
        datasets.load_reviews()


def test_a_wrong_data_folder_is_reported_and_nothing_is_downloaded(downloader, monkeypatch, tmp_path):
    monkeypatch.setenv("TFR_DATA", str(tmp_path))
    with pytest.raises(MissingDataError, match=r"posts\.parquet does not exist"):
        datasets.load_posts()
    downloader.assert_not_called()
