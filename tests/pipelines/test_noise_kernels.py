import numpy as np
import pandas as pd

from pipelines.tasks import SUITES
from pipelines.views import NOISE_KERNELS, NOISE_WIDTH, kernels_of
from tfr_dist import TFR
from tfr_dist.views import Vectors, Words


def test_six_noise_kernels_get_under_two_percent_of_the_weight(data_dir):
    task, random = next(SUITES["newsgroups"]()), np.random.default_rng(0)
    source = pd.DataFrame({"text": task.source, "label": task.source_labels}).sample(400, random_state=0)
    target = pd.DataFrame({"text": task.target}).sample(400, random_state=0)
    for table in (source, target):
        table["noise"] = list(random.standard_normal((len(table), NOISE_WIDTH)))
    model = TFR([*kernels_of("words"), *NOISE_KERNELS], views={"words": Words(), "noise": Vectors("noise")})
    model.fit(source, source["label"], target)
    weights = model.kernel_weights_[[kernel.view == "noise" for kernel in model.kernels_]]
    assert len(weights) == 6
    assert weights.sum() < 0.02
