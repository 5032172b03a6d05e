"""The error by which a grader says that it could not measure."""


class GradingError(Exception):
    """It becomes an `error` grade, never a `fail`, with the code and message as evidence."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
