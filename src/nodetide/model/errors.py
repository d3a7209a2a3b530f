"""The error that reaches a person as one line, without a traceback."""


class UserError(Exception):
    """Something the user can fix. The message names the file, object or flag, and the fix."""
