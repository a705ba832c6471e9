import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from pipelines.paper import text
from pipelines.paper.grids import GRIDS, PAPER_POINTS, grid_points
from pipelines.paper.sweeping import Experiment, at_best, at_defaults
from pipelines.tasks import SUITES, Task
from tests.support.banks import shifted_classes
from tfr_dist import TFR
from tfr_dist.baselines import TCA
from tfr_dist.models import make_model


@pytest.mark.parametrize("method", GRIDS)
def test_every_method_has_as_many_valid_points_as_the_paper(method):
    settings = {repr(make_model(method, point).get_params()) for point in grid_points(method, PAPER_POINTS)}
    assert len(settings) == PAPER_POINTS


@pytest.mark.slow
@pytest.mark.parametrize("nearest", ["source", "target"])
def test_a_sweep_scores_features_as_a_plain_nearest_neighbour_does(nearest, tmp_path):
    source, labels, target, truth = shifted_classes((30, 30), (50, 50), noise=2)
    split = text.split(Task("blobs", source, labels, target, truth + 5 * (nearest == "target")), 100, 40, 0)
    task = split.task
    errors = Experiment(lambda _: [split], ["tca", "tfr"], 2, nearest, {}).run(tmp_path, 1)
    known = (task.source, labels) if nearest == "source" else (task.target, task.target_labels)
    for method, model in (("tca", TCA()), ("tfr", TFR())):
        embed = model.fit(task.source, labels, task.target).transform
        accuracy = (
            KNeighborsClassifier(1).fit(embed(known[0]), known[1]).score(embed(split.test), split.test_labels)
        )
        assert 0 < at_defaults(errors)[method].item() == pytest.approx(100 - 100 * accuracy)


def test_the_best_point_is_chosen_on_the_mean_of_the_repeats():
    errors = pd.DataFrame(
        {"task": "t", "size": 1, "method": "tca", "point": [0, 1, 0, 1], "error": [9, 0, 1, 8]}
    )
    assert (at_defaults(errors)["tca"].item(), at_best(errors)["tca"].item()) == (5, 4)


@pytest.mark.slow
def test_tfr_on_held_out_reuters_rows(data_dir):
    splits = [text.split(task, 100, 50, 0) for task in SUITES["reuters"]()]
    fits = [
        TFR().fit(s.task.source, s.task.source_labels, s.task.target).score(s.test, s.test_labels)
        for s in splits
    ]
    assert 1 - np.mean(fits) < 0.33
