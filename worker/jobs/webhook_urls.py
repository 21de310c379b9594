"""Which URLs a webhook may go to. Only plain spellings are read, so that no two parsers can disagree."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import unquote

_LETTER = r"(?:[\w.~!$&'()*+,;=:@/-]|%[0-9a-f]{2})"
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    rf"(?P<path>/{_LETTER}*)?(?:\?(?:{_LETTER}|\?)*)?",
    re.ASCII | re.IGNORECASE,
)
#: A decoded segment of a path by which some server would leave its folder, at once or on decoding it again.
_ESCAPE = re.compile(r"^[. ]+($|[;?#])|[/\\%\x00-\x1f\ufffd]")
_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    """A URL without its query."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = _URL.fullmatch(url)
        if not parts or int(parts["port"] or 0) > 65535:
            raise ValueError("expected http[s]://HOST[:PORT][/PATH], in ASCII, with no login or fragment")
        scheme, path = parts["scheme"].lower(), parts["path"] or "/"
        if any(_ESCAPE.search(unicodedata.normalize("NFKC", unquote(part))) for part in path.split("/")):
            raise ValueError("its path may have no `.` or `..`, and no encoded slash or percent sign")
        return cls(scheme, parts["host"].lower(), int(parts["port"] or _PORTS[scheme]), path)

    def covers(self, other: "Address") -> bool:
        below = other.path == self.path or other.path.startswith(self.path.removesuffix("/") + "/")
        return below and (other.scheme, other.host, other.port) == (self.scheme, self.host, self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}{self.path}"


def allowed_list(urls: Iterable[str]) -> list[Address]:
    entries = []
    for position, url in enumerate(urls, 1):
        try:
            entries.append(Address.parse(url))
        except ValueError as error:
            raise ValueError(f"entry {position}: {error}") from None
        if "?" in url:
            raise ValueError(
                f"entry {position} has a query, but only scheme, host, port and path are compared"
            )
    return entries


def receiver_of(address: Address, allowed: Iterable[Address]) -> Address | None:
    """The narrowest of the `allowed` addresses that this one lies under."""
    covering = [entry for entry in allowed if entry.covers(address)]
    return max(covering, key=lambda entry: len(entry.path), default=None)
