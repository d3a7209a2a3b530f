"""What can stop a sandbox from starting."""

from nodetide.model.errors import UserError


class MissingExtra(UserError):
    def __init__(self, package: str) -> None:
        super().__init__(
            f"the sandbox needs {package}; install the `sandbox` extra: pip install 'nodetide[sandbox]'"
        )


class StartFailure(UserError):
    """A program exited, or stayed unready. The message ends with the tail of its log."""


class PortTaken(StartFailure):
    """Another process took the port between our choosing it and the program's binding it."""
