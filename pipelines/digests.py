"""Digests of a script's code and of a task's data, which are the same on every machine."""

import ast
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pipelines import records
from pipelines.tasks import Rows, Task

# The suites count as data, so that adding one changes no script.
DATA: tuple[str, str | None] = ("pipelines.tasks", "SUITES")
WITHOUT_EFFECT = ("annotation", "returns", "type_comment")


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:12]


def task_digest(task: Task) -> str:
    def values(rows: Rows) -> list[str]:
        # The last digits of scaled numbers depend on the processor.
        if isinstance(rows, list):
            return rows
        return [str(rows.shape), *(f"{abs(part.astype(float)).sum():.3g}" for part in (rows, rows[::2]))]

    labels = task.source_labels.tolist(), task.scored(task.target_labels).tolist()
    return digest(*values(task.source), *values(task.target), *labels, task.ngrams)


def script_file(module: str) -> Path:
    path = records.ROOT / module.replace(".", "/")
    return path / "__main__.py" if path.is_dir() else path.with_suffix(".py")


@dataclass(frozen=True)
class _Statement:
    code: str
    defines: frozenset[str]
    uses: frozenset[str]
    strings: frozenset[str]


class Script:
    """The statements in pipelines/ that a module, or one of its definitions, can reach."""

    def __init__(self, module: str, name: str | None = None) -> None:
        parsed = cache(lambda own: _parsed(script_file(own).read_bytes()))
        reached: set[_Statement] = set()
        waiting, seen = [(module, name)], {DATA}
        while waiting:
            if (next_one := waiting.pop()) in seen:
                continue
            seen.add(next_one)
            module, name = next_one
            statements, imports = parsed(module)
            own = [statement for statement in statements if name is None or name in statement.defines]
            reached.update(own)
            waiting += [(module, used) for statement in own for used in statement.uses]
            if name in imports:
                inner = ".".join(imports[name])
                waiting.append((inner, None) if script_file(inner).exists() else imports[name])
        # Comments, docstrings, layout and type annotations do not count.
        self.digest = digest(*sorted(statement.code for statement in reached))
        self.strings = {text for statement in reached for text in statement.strings}


@cache
def _parsed(source: bytes) -> tuple[list[_Statement], dict[str, tuple[str, str]]]:
    """A module's statements, and where each name that it imports from pipelines/ comes from."""
    statements = []
    imports: dict[str, tuple[str, str]] = {}
    for top in ast.parse(source).body:
        if isinstance(top, ast.ImportFrom) and str(top.module).startswith("pipelines"):
            imports |= {alias.asname or alias.name: (str(top.module), alias.name) for alias in top.names}
        elif not isinstance(top, ast.Import | ast.ImportFrom) and not _is_docstring(top):
            # Annotations are followed, since they name the classes whose methods are called.
            nodes = [*ast.walk(top)]
            uses = frozenset(node.id for node in nodes if isinstance(node, ast.Name))
            strings = frozenset(str(node.value) for node in nodes if isinstance(node, ast.Constant))
            statements.append(_Statement(repr(_essence(top)), frozenset(_defined(top)), uses, strings))
    return statements, imports


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    # Not within the value, where a comprehension has names of its own.
    value = getattr(statement, "value", None)
    nodes = (node for part in ast.iter_child_nodes(statement) if part is not value for node in ast.walk(part))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _essence(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out the empty fields that each version of Python adds."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _essence(own)) for name, own in ast.iter_fields(node) if name not in WITHOUT_EFFECT)
    return type(node).__name__, [(name, own) for name, own in fields if own not in (None, [])]
