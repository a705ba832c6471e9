"""What users rely on. These tests use public names and the command line, and patch nothing in the package."""

import pytest

from tests.fixtures.commands import shared_scheduler


# By module, so that no worker is left running in this process during other tests.
@pytest.fixture(scope="module")
def cluster():
    """The flag that sends a command to a cluster that is already up."""
    with shared_scheduler() as address:
        yield f"--scheduler {address}"
