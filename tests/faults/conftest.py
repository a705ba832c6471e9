from tests.runs.fixtures import tickets, undisturbed  # noqa: F401
