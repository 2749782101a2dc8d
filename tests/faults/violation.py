class Violation(AssertionError):
    """The service broke its promise, as opposed to a test that could not run."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Violation(message)
