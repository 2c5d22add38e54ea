"""The ways in which there is no answer."""


class InsightError(Exception):
    """The message says why, and may hold names that anyone chose."""


class Unknown(InsightError):
    """The question names nothing that the negotiator knows, or more than one thing."""


class Unavailable(InsightError):
    """No question can be answered at the moment."""
