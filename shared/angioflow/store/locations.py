"""From a folder's path or an s3:// address to its store."""

import re
from os import PathLike
from pathlib import Path

from angioflow.records.errors import BadInputError
from angioflow.store.base import Store
from angioflow.store.folder import FolderStore

# An address that has passed through Path has lost one slash.
_ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9]+):/+(?P<rest>.*)")
_BUCKET_AND_PREFIX = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/(?!\.\.?(/|$))[^/]*)*")


def open_store(location: str | PathLike[str]) -> Store:
    address = _ADDRESS.fullmatch(str(location))
    if address is None:
        return FolderStore(Path(location))
    if address["scheme"].lower() != "s3" or not _BUCKET_AND_PREFIX.fullmatch(address["rest"]):
        raise BadInputError("Give a folder, or s3://bucket/prefix.", source=location, code="store")
    from angioflow.store.s3 import S3Store  # A folder needs no S3 client.

    return S3Store(f"s3://{address['rest']}")
