from functools import partial

import pytest

from tests.fixtures.problems import blobs, documents
from tfr_dist.models import METHODS, make_model

# These share nearly all their code with a method that always runs.
SIBLINGS = ("paper-avg", "tca", "sstca", "igml", "trflda")
EVERY_METHOD = [pytest.param(name, marks=[pytest.mark.slow] * (name in SIBLINGS)) for name in METHODS]


@pytest.fixture(scope="session", params=EVERY_METHOD)
def new_model(request):
    """Every method in turn, so that a new one inherits these tests."""
    return partial(_new_model, request.param)


def _new_model(method, **settings):
    return make_model(method, settings)


@pytest.fixture(scope="session")
def on_numbers(new_model):
    return new_model().fit(*blobs().training)


@pytest.fixture(scope="session")
def on_text(new_model):
    return new_model().fit(*documents().training)


@pytest.fixture
def with_kernels(new_model):
    if "kernels" not in new_model().get_params():
        pytest.skip("this method takes no kernels")
