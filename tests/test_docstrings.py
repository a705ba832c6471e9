"""Every public name and method documents its parameters. Each name has an example, and every example runs."""

import doctest
import inspect
import re

import pytest

import tfr_dist
from tfr_dist import baselines, kernels, views

NAMES = {"tfr_dist": tfr_dist} | {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (tfr_dist, kernels, views, baselines)
    for name in module.__all__
    if name != "__version__"
}
# Each once, under the class that defines it. scikit-learn documents those that it provides.
METHODS = {
    method.__qualname__: method
    for estimator in NAMES.values()
    if hasattr(estimator, "get_params") or estimator is tfr_dist.Review
    for name, method in inspect.getmembers(estimator, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("tfr_dist.")
}
PUBLIC = NAMES | METHODS
# The module has no signature, and errors and warnings have only Python's own.
WITH_SIGNATURE = [
    name
    for name, public in PUBLIC.items()
    if callable(public) and not (inspect.isclass(public) and issubclass(public, Exception))
]


def docstring(name):
    """Its own: `inspect.getdoc` would fall back on a base class's."""
    return inspect.cleandoc(PUBLIC[name].__doc__ or "")


def sections(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring(name), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_methods_are_found():
    assert {"fit", "fill_store", "transform", "audit"} <= {method.__name__ for method in METHODS.values()}


@pytest.mark.parametrize("name", WITH_SIGNATURE)
def test_the_documented_parameters_are_those_of_the_signature(name):
    entries = re.findall(r"^[\w*][^:\n]*", sections(name).get("Parameters", ""), flags=re.MULTILINE)
    documented = [parameter.strip(" *") for entry in entries for parameter in entry.split(",")]
    # Only stored models set `marks`.
    assert sorted(documented) == sorted(inspect.signature(PUBLIC[name]).parameters.keys() - {"self", "marks"})


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PUBLIC if name in NAMES or ">>>" in docstring(name)])
def test_the_example_runs(name, tmp_path, monkeypatch):
    assert "Examples" in sections(name)
    monkeypatch.chdir(tmp_path)
    examples, failures = doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, 0), []
    result = doctest.DocTestRunner(verbose=False).run(examples, out=failures.append)
    assert not result.failed, "".join(failures)
    assert result.attempted
    assert not list(tmp_path.iterdir()), "An example may write only to a temporary folder."
