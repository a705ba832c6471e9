from functools import partial

import pytest

from tests.fixtures.problems import blobs, documents
from tfr_dist.models import METHODS, make_model


@pytest.fixture(scope="session", params=METHODS)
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
