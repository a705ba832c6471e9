"""Flags that several commands share, and the small languages of their values."""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from tfr_dist.data.files import QUOTINGS
from tfr_dist.runs.jobs import CHOSEN_ENCODER, OUT_FORMATS, ReadOptions
from tfr_dist.runtime.devices import DEVICES, SETTING

Command = TypeVar("Command", bound=Callable[..., Any])
COUNT = click.IntRange(min=1)
SCHEDULER_HELP = "A Dask scheduler's address, or its scheduler file."


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def write_sections(
    formatter: click.HelpFormatter, sections: Mapping[str, str], rows: Mapping[str, Any]
) -> None:
    """`sections` has each heading, with the space-separated names of its `rows`."""
    for heading, names in sections.items():
        with formatter.section(heading):
            formatter.write_dl([rows[name] for name in names.split()])


class Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """click would keep a repeated flag's last value, without a word."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            *_, given = command.make_parser(click.Context(command, resilient_parsing=True)).parse_args(
                [*rest]
            )
            for flag in given:
                if (
                    isinstance(flag, click.Option)
                    and not (flag.multiple or flag.is_flag)
                    and given.count(flag) > 1
                ):
                    raise click.UsageError(f"{flag.opts[0]} takes one value, and is given twice.")
        return name, command, rest


def _as_one(context: click.Context, parameter: click.Parameter, names: Sequence[str]) -> str | None:
    """With commas between them."""
    if len(names) < 2:
        return next(iter(names), None)
    return ",".join('"' + name.replace('"', '""') + '"' if "," in name else name for name in names)


column_options = together(
    click.option("--text", multiple=True, metavar="COL", help="Column of documents.  [default: text]"),
    click.option(
        "--vectors", multiple=True, metavar="COL", help="Column of number lists, or numeric columns as a,b,c."
    ),
    click.option("--category", multiple=True, metavar="COL", help="A column of groups, such as countries."),
    click.option("--number", multiple=True, metavar="COL", help="A column of amounts, such as prices."),
    click.option(
        "--label",
        multiple=True,
        callback=_as_one,
        metavar="COL",
        help="Column of labels, or a column for each tag as a,b,c.  [default: label]",
    ),
    click.option(
        "--missing-label", multiple=True, metavar="TEXT", help="A value that means no label, such as NA."
    ),
    click.option("--id", metavar="COL", help="Column of ids.  [default: id, or the position from 0]"),
    click.option("--encoding", default="utf-8", show_default=True, metavar="NAME", help="The text encoding."),
    click.option("--separator", metavar="CHAR", help="Such as ';' or tab.  [default: from the first rows]"),
    click.option(
        "--quoting", type=click.Choice(QUOTINGS), help="How cells are quoted.  [default: from the rows]"
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the first row names the columns. If not, they are 1, 2, ...",
    ),
    click.option("--header-row", type=COUNT, metavar="N", help="The header's row, from 1, under a title."),
    click.option("--data-row", type=COUNT, metavar="N", help="The first row of data, under a longer header."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, or the list in a JSON object."),
)

target_options = together(
    click.option("--source-encoding", metavar="NAME", help="The encoding of the sources alone."),
    click.option("--target-text", multiple=True, metavar="COL", help="Like --text, for the target alone."),
    click.option("--target-vectors", multiple=True, metavar="COL", help="And so on for the flags below."),
    click.option("--target-category", multiple=True, metavar="COL"),
    click.option("--target-number", multiple=True, metavar="COL"),
    click.option("--target-label", multiple=True, callback=_as_one, metavar="COL"),
    click.option("--target-id", metavar="COL"),
    click.option("--target-encoding", metavar="NAME"),
    click.option("--target-separator", metavar="CHAR"),
    click.option("--target-quoting", type=click.Choice(QUOTINGS)),
    click.option("--target-header/--target-no-header", default=None),
    click.option("--target-header-row", type=COUNT, metavar="N"),
    click.option("--target-data-row", type=COUNT, metavar="N"),
    click.option("--target-sheet", metavar="NAME"),
)

keep_columns_option = click.option(
    "--keep-columns", is_flag=True, help="Copy the input's columns into the predictions."
)

format_option = click.option(
    "--out-format",
    type=click.Choice(OUT_FORMATS),
    help="Also write the predictions in this format. With xlsx, the sheets to fill in are workbooks too.",
)

view_options = together(
    column_options,
    click.option("--no-text", is_flag=True, help="Read only the other columns that you name."),
    click.option("--chars", is_flag=True, help="Read words and character n-grams."),
    click.option(
        "--embed",
        is_flag=False,
        flag_value=CHOSEN_ENCODER,
        metavar="[MODEL]",
        help="Read words and use this sentence encoder: a Hugging Face name or a folder. Without a name, the "
        "default encoder reads every row, even of a large corpus.",
    ),
    click.option(
        "--prompt", metavar="TEXT", help="Put before each document for --embed.  [default: the model's]"
    ),
    click.option(
        "--max-tokens",
        type=click.IntRange(min=3),
        metavar="N",
        help="Have --embed read just this much of a document.",
    ),
    click.option("--no-embed", is_flag=True, help="Leave out the sentence encoder."),
    click.option("--no-words", is_flag=True, help="Read the text only by --chars or --embed."),
    click.option("--ngrams", type=COUNT, metavar="N", help="Read word n-grams up to this length."),
    click.option("--max-features", type=COUNT, metavar="N", help="Terms to keep.  [default: 1000000]"),
)

cluster_options = together(
    click.option(
        "--workers",
        type=COUNT,
        metavar="N",
        help="Local workers.  [default: none for small inputs, else one a core]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help=SCHEDULER_HELP),
)

device_option = click.option(
    "--device",
    type=click.Choice(DEVICES),
    envvar=SETTING,
    help="Where the sentence encoders run. auto uses a GPU if it can.  [default: auto]",
)

precision_option = click.option(
    "--precision",
    type=float,
    metavar="P",
    help="Mark the rows that need no review, once an audit shows this precision, such as 0.95.",
)

new_class_option = click.option(
    "--new-class",
    "new_classes",
    multiple=True,
    metavar="NAME",
    help="Accept this new class or tag in your answers, even if it looks like a typo.",
)

opinions_option = click.option(
    "--opinions",
    multiple=True,
    metavar="FILE",
    help="Ids and labels from a language model, a rule or an old system. They may be wrong.",
)

run_options = together(
    click.option("--store", metavar="URL", help="Where scratch blocks go.  [default: in RUN]"),
    click.option("--keep-blocks", is_flag=True, help="Leave the scratch blocks in place."),
    click.option("--resume", is_flag=True, help="Continue the unfinished run in RUN."),
    device_option,
    cluster_options,
)


def take_reading(flags: dict[str, Any]) -> ReadOptions:
    """Removes the flags that say how to read the input."""
    text, no_text = flags.pop("text"), flags.pop("no_text", False)
    if text and no_text:
        raise click.UsageError("Give --text or --no-text, not both.")
    given = {name: flags.pop(name) for name in ReadOptions.__dataclass_fields__ if name in flags}
    return ReadOptions(text=() if no_text else text or None, **given)


def take_settings(flags: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Removes --set, and the flags `names` that stand for settings."""
    named = {name: flags.pop(name) for name in names}
    settings = dict(flags.pop("settings"))
    store = settings.pop("store", None)  # the run owns the store, and not its model
    flags["store"] = flags["store"] or (None if store is None else str(store))
    return settings | {name: value for name, value in named.items() if value is not None}


def parse_prior(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or text in ("auto", "source"):
        return text
    shares: dict[str, float] = {}
    pending: list[str] = []  # a class's name may itself hold commas
    for part in text.split(","):
        name, equals, share = ",".join([*pending, part]).rpartition("=")
        try:
            value = float(share if equals else "")
        except ValueError:
            pending.append(part)
            continue
        if name.strip() in shares:
            raise click.BadParameter(f"the class {name.strip()!r} is named twice.")
        shares[name.strip()], pending = value, []
    if pending:
        raise click.BadParameter("expected auto, source, or shares such as a=0.2,b=0.8.")
    return shares


def parse_map(context: click.Context, parameter: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not (old and new):
            raise click.BadParameter(f"expected OLD=NEW, such as refund=billing, not {pair!r}.")
        if renamed.setdefault(old, new) != new:
            raise click.BadParameter(f"the label {old!r} is given two new names.")
    return renamed


def parse_count(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    """Large ones are easier to type as 5e6. The setting itself refuses what is no count."""
    value = None if text is None else _value(text.lower())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def parse_settings(
    context: click.Context, parameter: click.Parameter, pairs: Sequence[str]
) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, such as alpha=0.1, not {pair!r}.")
        if (name := name.replace("-", "_")) in settings:
            raise click.BadParameter(f"{name} is set twice.")
        settings[name] = _value(text)
    return settings


def _value(text: str) -> Any:
    plain = text.lower() if text.strip().lower() in ("true", "false", "null") else text
    for parse in (int, float, json.loads, ast.literal_eval):
        try:
            return parse(plain)
        except (ValueError, SyntaxError, TypeError):
            continue
    return text


method_options = together(
    click.option("--kernels", metavar="LIST", help="Such as linear,gaussian:2,polynomial:3."),
    click.option(
        "--memory", metavar="SIZE", help="Memory to plan for, such as 8GiB.  [default: what is free]"
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        callback=parse_settings,
        metavar="NAME=VALUE",
        help="Any other setting of the method, by its name in Python.",
    ),
)
