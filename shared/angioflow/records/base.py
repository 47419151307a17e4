"""What every record is built from."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict

Recipe = Literal["default", "paper"]


class Model(BaseModel):
    """Immutable, and strict about unknown fields, so that a misspelt setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Artifact(Model):
    """A file in the workspace."""

    key: str
    sha256: str
    size_bytes: int


def artifacts_in(value: object) -> Iterator[Artifact]:
    """Every file that a record refers to, at any depth."""
    if isinstance(value, Artifact):
        yield value
    elif isinstance(value, BaseModel):
        yield from artifacts_in(vars(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from artifacts_in(item)
