"""What the user may say about how a file is laid out. Quick to import."""

from dataclasses import dataclass

from tfr_dist.errors import InputError

QUOTINGS = ("double", "single", "backslash", "none")
HEADERS = ("yes", "no", "guess")
# For a file of one column. The csv module needs some separator, and no document holds this one.
NO_SEPARATOR = "\x1f"
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "none": NO_SEPARATOR}


@dataclass(frozen=True, kw_only=True)
class Parsing:
    """None leaves the choice to the file's content. A format ignores what does not apply to it."""

    separator: str | None = None  # one character, or one of SEPARATOR_NAMES
    quoting: str | None = None  # one of QUOTINGS
    header: str = "guess"  # "yes": the first row, and no title above it; "no": columns are "1", "2", ...
    header_row: int | None = None  # the header's line or sheet row, from 1; all above it is skipped
    sheet: str | None = None
    named: tuple[str, ...] = ()  # columns that are wanted: a hint for finding the header and the sheet
    label_optional: bool = False  # labels that cannot be read are missing, unless their column is `named`
    prefix: str = ""  # before each argument that a message names, such as "target_"

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in "\r\n\0\"'\\"):
            raise InputError(
                f"{self.spelled('separator')} must be one character other than a quote or a backslash, "
                f"or one of {', '.join(SEPARATOR_NAMES)}, not {self.separator!r}."
            )
        for name, allowed in (("quoting", (*QUOTINGS, None)), ("header", HEADERS)):
            if (given := getattr(self, name)) not in allowed:
                choices = ", ".join(filter(None, allowed))
                raise InputError(f"{self.spelled(name)} must be one of {choices}, not {given!r}.")
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"{self.spelled('header_row')} must be 1 or more, not {self.header_row}.")
        if self.header_row and self.header == "no":
            raise InputError(f"Pass {self.spelled('header_row')} or {self.spelled('no_header')}, not both.")

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        if self.separator is None:
            return None
        # A shell passes \t on as two characters.
        return "\t" if self.separator == r"\t" else SEPARATOR_NAMES.get(self.separator, self.separator)

    @property
    def guesses_header(self) -> bool:
        return self.header == "guess" and self.header_row is None

    @property
    def insists_on_header(self) -> bool:
        return self.header == "yes" or self.header_row is not None

    def is_named(self, column: str) -> bool:
        return column.strip().casefold() in (name.strip().casefold() for name in self.named)

    def spelled(self, argument: str, value: str | None = None) -> str:
        """As a message spells it."""
        return f"`{self.prefix}{argument}`" if value is None else f"`{self.prefix}{argument}={value!r}`"
