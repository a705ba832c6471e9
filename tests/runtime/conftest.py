from tests.runs.fixtures import tickets  # noqa: F401
