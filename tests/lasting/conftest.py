import pytest

from tests.cli.conftest import tfr as tfr
from tests.evidence.conftest import _files as _files
from tests.support.evidence import FIT, TRUTH
from tfr_dist import open_run


@pytest.fixture
def audited(tfr):
    """The review of `run`, after an audit of 200."""
    tfr(*FIT)
    review = open_run("run")
    review.answer(TRUTH[review.audit(200).id])
    review.update(precision=0.9)
    return review
