"""--set, and how messages name an argument."""

import re
from pathlib import Path

import pytest

import tfr_dist
from tests.fixtures.problems import blobs
from tests.support.tables import read_csv, read_summary
from tfr_dist import TFR, ResourceError, load
from tfr_dist.cli import main
from tfr_dist.cli.options import parse_settings
from tfr_dist.runs.jobs import FIT_FLAGS, MKL_FLAGS, RUN_FLAGS, FitJob


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-2", 0.01),
        ("FALSE", False),
        ("True", True),
        ("null", None),
        ("Metric", "Metric"),
        ("linear,gaussian:2", "linear,gaussian:2"),
        ("8GiB", "8GiB"),
        ('{"Billing": 0.3, "ÄB": true}', {"Billing": 0.3, "ÄB": True}),
        ('{"Billing": True}', {"Billing": True}),
    ],
)
def test_values_keep_their_letters(text, value):
    assert parse_settings(None, None, [f"name={text}"]) == {"name": value}


def test_a_prior_names_classes_with_capitals(tfr, tickets):
    source = read_csv(tickets[0])
    source.assign(label=source.label.str.title()).to_csv("source.csv", index=False)
    prior = 'target_prior={"Billing":0.6,"Delivery":0.2,"Fault":0.2}'
    tfr("fit", "source.csv", tickets[1], "--out", "run", "--kernels", "linear", "--set", prior)
    assert read_summary("run")["target_shares"]["Billing"] == pytest.approx(0.6, abs=0.01)


def test_a_store_that_is_set_is_used(tfr, tickets):
    tfr("fit", *tickets, "--out", "run", "--method", "none", "--set", "store=elsewhere", "--keep-blocks")
    assert Path(read_summary("run")["blocks"]).parent == Path("elsewhere").absolute()


def test_one_message_names_a_flag_in_the_shell_and_an_argument_in_python(tfr, tickets):
    tfr(
        "fit",
        *tickets,
        "--out",
        "run",
        "--memory",
        "1kB",
        refused="Raise --memory, or lower --landmarks, --max-features or --fit-rows",
    )
    with pytest.raises(ResourceError, match="Raise `memory`, or lower `n_landmarks`"):
        TFR(memory="1kB").fit(*blobs().training)


def test_a_warning_names_flags_in_the_run_and_arguments_in_its_model(tfr, tickets):
    Path("one.csv").write_text("text\n" + "The renewal doubled overnight. Refund requested.\n" * 5)
    assert "--target-prior" in tfr("fit", tickets[0], "one.csv", "--out", "run", "--kernels", "linear")
    assert "--target-prior" in Path("run/report.html").read_text(encoding="utf-8")
    assert "`" not in "".join(read_summary("run")["warnings"])
    assert "`target_prior`" in "".join(load("run/model.tfr").warnings_)


def test_an_argument_with_a_value_becomes_a_flag_with_one():
    worded = FitJob("a", "b", out="run").worded("`resume=True`, `form='landmarks'` or `alpha`")
    assert worded == "--resume, --form landmarks or `alpha`"


@pytest.mark.parametrize(("command", "flags"), [("fit", FIT_FLAGS), ("mkl", MKL_FLAGS), ("sweep", RUN_FLAGS)])
def test_messages_name_only_flags_that_the_command_has(command, flags):
    known = {
        flag
        for parameter in main.commands[command].params
        for flag in parameter.opts + parameter.secondary_opts
    }
    assert {flag for flag in flags.values() if flag.startswith("--")} <= known


def test_no_message_below_the_runs_spells_a_flag():
    package = Path(tfr_dist.__file__).parent
    below = [
        path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in ("cli", "runs")
    ]
    flag = re.compile(r'"[^"\n`]*(?<![\w-])--[a-z]')
    assert len(below) > 50
    assert [path.name for path in below if flag.search(path.read_text(encoding="utf-8"))] == []
