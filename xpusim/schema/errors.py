"""The exceptions raised by everything above the C-style API."""


class XpuError(Exception):
    """A failed device call. `code` is what the C-style API returned, and the text is the explanation."""

    def __init__(self, explanation: str, code: int = 1) -> None:
        super().__init__(explanation)
        self.explanation = explanation
        self.code = code


class InvalidArgument(XpuError, ValueError):
    """An argument, setting or file that was refused."""
