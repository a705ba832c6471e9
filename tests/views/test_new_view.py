"""The view that the page on architecture adds works through the whole product, with no other change."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tfr_dist import TFR, load
from tfr_dist.views import Words
from tfr_dist.views.base import STORED

GUIDE = Path(__file__).parents[2] / "docs/explanation/architecture.md"


@pytest.fixture
def shouting():
    before, names = dict(STORED), {"__name__": __name__}
    section = GUIDE.read_text(encoding="utf-8").partition("## Adding a view")[2]
    exec(re.search(r"(?s)```python\n(.*?)```", section)[1], names)
    yield names["Shouting"]
    STORED.clear()
    STORED.update(before)


def test_it_fits_reports_saves_and_predicts(shouting, tmp_path):
    calm = [f"item {row % 7}{row % 7} is late" for row in range(20)]
    source, labels = [*calm, *map(str.upper, calm)], ["calm"] * 20 + ["angry"] * 20
    target = [
        spell(f"parcel {row % 5}x is lost") for row in range(10) for spell in (str.capitalize, str.upper)
    ]
    model = TFR(views={"words": Words(), "shouting": shouting()}, block_rows=16).fit(source, labels, target)
    assert model.transduction_.tolist() == ["calm", "angry"] * 10
    weights = model.summary()["kernel_weights"]
    assert sum(weight for name, weight in weights.items() if name.startswith("shouting:")) > 0.5
    model.save(tmp_path / "model.tfr")
    assert_allclose(load(tmp_path / "model.tfr").predict_proba(target), model.target_proba_, atol=1e-3)
