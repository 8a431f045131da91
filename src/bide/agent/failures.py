"""How a request to the model can fail."""

from bide.core.errors import BideError


class ModelFailure(BideError):
    def __init__(self, message: str, *, passing: bool) -> None:
        super().__init__(message)
        self.passing = passing  # it may well work if tried again
