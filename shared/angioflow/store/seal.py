"""A record's first line is the digest of the rest, since one wrong digit is still sound JSON."""

import hashlib
import re

_SEAL = re.compile(rb'\{\n "_sha256": "(.{64})",')


def sealed(text: bytes) -> bytes:
    if not text.startswith(b"{\n"):
        return text
    return b'{\n "_sha256": "%s",%s' % (_digest(text), text[1:])


def unsealed(data: bytes) -> bytes:
    """Nothing if the seal is broken. A record without one, as a person may write it, is taken."""
    if (seal := _SEAL.match(data)) is None:
        return data
    text = b"{" + data[seal.end() :]
    return text if _digest(text) == seal[1] else b""


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()
