"""The interface as lists of facts. A later version may add facts, and must keep every recorded one.

`python -m tests.contract.snapshot N` records this version's in tests/fixtures/interface-N.json, and the
answers of its fits in predictions-N.json. Do that at a release. A record is never written again.
"""

import csv
import inspect
import json
import shlex
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import click
import numpy as np
from numpy.testing import assert_allclose

from tests.contract.fits import FITS, fit
from tests.fixtures.commands import RUNS, contents, shared_scheduler, tfr, write_inputs
from tests.fixtures.make import FIXTURES, header
from tfr_dist.cli import main

MODULES = ("tfr_dist", "tfr_dist.kernels", "tfr_dist.views", "tfr_dist.baselines")
# Fitted attributes that are private in all but name. Only the model file promises them.
PRIVATE = ("predictor_", "source_map_", "feature_map_", "was_sparse_")
# Their keys are names of views and kernels, which follow the default views.
BY_NAME = ("kernel_weights", "homophily", "graph_weights", "graph_recall")
APPLIED = {"predict": "labels.csv", "transform": "features.csv"}


def records(kind):
    paths = sorted(FIXTURES.glob(f"{kind}-*.json"))
    assert FIXTURES / f"{kind}-1.json" in paths
    return [json.loads(path.read_bytes()) for path in paths]


def assert_kept(section, facts):
    recorded = {fact for record in records("interface") for fact in record.get(section, ())}
    assert recorded, f"Nothing is recorded for {section}"
    lost = sorted(recorded - set(facts))
    assert not lost, "No longer true:\n" + "\n".join(lost)


def assert_same_answer(actual, expected, **tolerances):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, **tolerances)
    else:
        assert np.asarray(actual).tolist() == expected, f"{actual} is not {expected}"


def command_facts(command=main, path="tfr"):
    parameters = [parameter.to_info_dict() for parameter in command.params]
    arguments = [one for one in parameters if one["param_type_name"] == "argument"]
    options = [one for one in parameters if one["param_type_name"] == "option"]
    # As one fact, so that a new requirement breaks it.
    needed = [one["opts"][0] for one in options if one["required"]]
    yield f"{path} needs {sum(one['required'] for one in arguments)} arguments and {needed}"
    # One that may be left out moves no other in a call without it.
    for at, argument in enumerate(sorted(arguments, key=lambda one: not one["required"])):
        yield f"{path} argument {at} is {argument['name']}, of {argument['nargs']} value"
    for option in options:
        for flag in option["opts"] + option["secondary_opts"]:
            yield f"{path} {flag} takes {0 if option['is_flag'] else option['nargs']} value"
            yield from (f"{path} {flag} is also {alias}" for alias in option["opts"] if alias != flag)
            yield from (f"{path} {flag} accepts {choice}" for choice in option["type"].get("choices", ()))
            if option["multiple"]:
                yield f"{path} {flag} can be repeated"
            # Versions of click differ in how they say that there is none.
            yield f"{path} {flag} defaults to {option['default'] or None!r}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_facts(inner, f"{path} {name}")


def python_facts():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield f"{path} is exported"
            if inspect.isclass(value):
                yield from _class_facts(path, value)
            elif callable(value):
                yield from _signature_facts(path, value)


def _class_facts(path, kind):
    for base in kind.__mro__[1:-1]:
        if base.__module__ == "builtins" or base.__name__ in ("TFRError", "Kernel", "BaseEstimator"):
            yield f"{path} is a {base.__name__}"
    if not issubclass(kind, BaseException):
        yield from _signature_facts(path, kind)
    # The methods of kernels and views take private objects.
    if (hasattr(kind, "fit") and hasattr(kind, "get_params")) or kind.__name__ == "Review":
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and method.__module__.startswith("tfr_dist"):
                yield from _signature_facts(f"{path}.{name}", method)


def _signature_facts(path, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    yield f"{path} needs {[one.name for one in named if one.default is one.empty]}"
    for at, one in enumerate(named):
        if one.kind != one.KEYWORD_ONLY:
            yield f"{path} takes {one.name} at position {at}"
        if one.kind != one.POSITIONAL_ONLY:
            default = "" if one.default is one.empty else repr(one.default)
            yield f"{path} takes {one.name}={default}"


def model_facts(model, scratch):
    for name in dir(model):
        if name.endswith("_") and not name.startswith("_") and name not in PRIVATE and hasattr(model, name):
            yield f"has {name}"
    model.save(scratch / "model.tfr")
    stored = header(scratch / "model.tfr")
    yield from (f"header has {key}" for key in stored)
    state = dict(stored["state"]["mapping"])
    yield f"is stored as {state['estimator']}"
    for part in ("settings", "fitted"):
        yield from (f"stores {part} {name}" for name, _ in state[part]["mapping"])
    yield from _stored_types(stored["state"])


def _stored_types(tree):
    if isinstance(tree, dict):
        if list(tree) == ["value"]:
            kind, fields = tree["value"]
            yield f"stores {kind}"
            yield from (f"stores {kind}.{field}" for field in fields)
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _stored_types(branch)


def output_facts(path):
    """Of a run folder, or of one table."""
    for name, content in (contents(path) if path.is_dir() else {path.name: path.read_bytes()}).items():
        yield f"{name} is written"
        if name.endswith(".json"):
            yield from _key_facts(json.loads(content), name)
        elif name.endswith(".csv"):
            columns = next(csv.reader(content.decode().splitlines()))
            if name == "results.csv":
                # Its positions depend on the grid, so only the order is held.
                for at, column in enumerate(columns):
                    yield from (f"{name} has {column} before {later}" for later in columns[at + 1 :])
            else:
                yield from (f"{name} column {at} is {column}" for at, column in enumerate(columns))


def _key_facts(value, path):
    kinds = {
        dict: "an object",
        list: "a list",
        str: "text",
        bool: "a flag",
        int: "a number",
        float: "a number",
    }
    yield f"{path} exists"
    if value is not None:
        yield f"{path} is {kinds[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _key_facts(item, f"{path}/{'*' if path.endswith(BY_NAME) else key}")
    elif isinstance(value, list):
        for item in value:
            yield from _key_facts(item, f"{path}/*")


def write_output(name, cluster):
    """In the current folder, which has the inputs."""
    if name in APPLIED:
        model = FIXTURES / "folder-1/fit/model.tfr"
        tfr(f"{name} {shlex.quote(str(model))} target.csv --out {APPLIED[name]} {cluster}")
    else:
        tfr(f"{RUNS[name]} --out {name} {cluster}")
    return Path(APPLIED.get(name, name)).resolve()


@click.command(help=__doc__)
@click.argument("version", type=click.IntRange(1))
def record(version):
    paths = [FIXTURES / f"{kind}-{version}.json" for kind in ("interface", "predictions")]
    if any(path.exists() for path in paths):
        raise click.ClickException(f"Version {version} is already recorded.")
    facts, lines = {"commands": set(command_facts()), "python": set(python_facts())}, []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in FITS:
            model, answers = fit(name)
            facts[f"model {name}"] = set(model_facts(model, Path(scratch)))
            rounded = json.loads(json.dumps(answers), parse_float=lambda text: round(float(text), 6))
            lines.append(f" {json.dumps(name)}: {json.dumps(rounded)}")
        write_inputs(Path(scratch))
        with shared_scheduler() as address:
            for name in (*RUNS, *APPLIED):
                facts[f"output {name}"] = set(output_facts(write_output(name, f"--scheduler {address}")))
    paths[0].write_text(json.dumps(facts, indent=1, default=sorted) + "\n", encoding="utf-8")
    paths[1].write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    record()
