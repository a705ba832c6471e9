"""What users rely on. These tests import only public names, use the command line, and patch nothing."""

import pytest

from tests.fixtures.commands import shared_scheduler


# By module, so that no worker is left running in this process during other tests.
@pytest.fixture(scope="module")
def cluster():
    """The flag that sends a command to a cluster that is already up."""
    with shared_scheduler() as address:
        yield f"--scheduler {address}"
