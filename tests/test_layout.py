"""Properties of the package's structure that import-linter's layers do not cover."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import grimp

import tfr_dist
from tfr_dist.labels import classes, numbers, tags

PACKAGE = Path(tfr_dist.__file__).parent


def test_no_import_goes_in_a_circle_even_within_a_function():
    graph = grimp.build_graph("tfr_dist", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(imports) > 100


def test_few_places_outside_labels_ask_for_the_kind_of_label():
    kinds = {
        name
        for module in (classes, tags, numbers)
        for name, own in vars(module).items()
        if isinstance(own, type) and own.__module__ == module.__name__
    }

    def asks(node):
        is_test = isinstance(node, ast.Compare) or (
            isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
        )
        return is_test and any(getattr(part, "id", "") in kinds for part in ast.walk(node))

    files = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "labels"]
    found = [
        (path.name, node.lineno)
        for path in files
        for node in ast.walk(ast.parse(path.read_bytes()))
        if asks(node)
    ]
    assert 0 < len(found) <= 8, found


def test_predicting_and_updating_need_no_estimator():
    modules = "tfr_dist.runs.apply, tfr_dist.runs.reviewed"
    script = f"import sys, {modules}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
