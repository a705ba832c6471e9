import subprocess

import pytest

from pipelines import tables

PAGE = "Before.\n\n<!-- python -m pipelines.figure 7 -->\nold\n<!-- end -->\n\nAfter.\n"


def commit(folder):
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "x"],
    ):
        subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "docs/page.md": PAGE,
        "pipelines/__init__.py": "",
        "pipelines/figure.py": "import sys; print(r'\\1 |', 42 // int(sys.argv[1]))",
        "tfr_dist/code.txt": "one",
        ".gitignore": "__pycache__",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    commit(tmp_path)
    monkeypatch.setattr(tables, "ROOT", tmp_path)
    return tmp_path


def test_figures_are_written_with_their_commit_and_last_until_the_package_changes(project, capsys):
    tables.main([])
    text = (project / "docs/page.md").read_text()
    assert text.startswith(PAGE.partition("old")[0] + "\\1 | 6\n")
    assert text.endswith(PAGE.partition("old")[2])
    assert f"at commit {tables.git('rev-parse', '--short', 'HEAD').stdout.strip()}," in text
    capsys.readouterr()
    tables.main(["--list"])
    assert capsys.readouterr().out == ""
    (project / "tfr_dist/code.txt").write_text("two")
    tables.main(["--list"])
    assert capsys.readouterr().out == "page.md: python -m pipelines.figure 7\n"
    with pytest.raises(SystemExit, match="Commit your changes"):
        tables.main([])


def test_a_failed_command_leaves_the_page_alone(project):
    (page := project / "docs/page.md").write_text(text := PAGE.replace("7", "0"))
    with pytest.raises(SystemExit, match="figure 0"):
        tables.main([])
    assert page.read_text() == text
