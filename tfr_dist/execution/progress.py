"""How long-running work says where it is."""


class Progress:
    """Says nothing. The command line and run folders subclass it."""

    def begin(self, stage: str, total: int | None = None) -> None:
        """A stage starts, and with it the one before has ended. `total` counts its steps, if known."""

    def advance(self) -> None:
        """One step of the current stage is done."""
