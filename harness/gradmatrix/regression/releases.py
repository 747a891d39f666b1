"""Lists a package's releases from the places where a runtime gets its packages."""

from __future__ import annotations

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, url2pathname, urlopen

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from gradmatrix.runner import BuildError, redact
from gradmatrix.runner.credentials import without_credentials

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


@dataclass(frozen=True)
class Release:
    version: Version
    yanked: bool = False
    uploaded: date | None = None
    pythons: frozenset[str] = frozenset()  # its compiled wheels' tags: "cp311", or "abi3" for any

    def has_wheel_for(self, python: str) -> bool:
        return bool({"abi3", "cp" + "".join(python.split(".")[:2])} & self.pythons)


class _File(NamedTuple):
    name: str
    yanked: bool = False
    uploaded: str | None = None


def list_releases(package: str, indexes: Iterable[str], links: Iterable[str]) -> list[Release]:
    """Oldest first. As in uv, the first index that has the package is the only one."""
    pages = (_files_at(f"{index.rstrip('/')}/{package}/") for index in indexes)
    files = next(filter(None, pages), [])
    return _releases(package, [*files, *(file for link in links for file in _files_at(link))])


def _releases(package: str, files: Iterable[_File]) -> list[Release]:
    by_version = defaultdict(list)
    pythons: defaultdict[Version, set[str]] = defaultdict(set)
    for file in files:
        try:
            if file.name.endswith(".whl"):
                name, version, _, tags = parse_wheel_filename(file.name)
            else:
                (name, version), tags = parse_sdist_filename(file.name), frozenset()
        except ValueError:
            continue  # an egg, an installer, or a file that is no package
        if name == canonicalize_name(package):
            by_version[version].append(file)
            pythons[version] |= {
                "abi3" if tag.abi == "abi3" or tag.interpreter == "py3" else tag.interpreter
                for tag in tags
                if tag.platform != "any"
            }
    return [
        Release(version, all(f.yanked for f in own), _first_day(own), frozenset(pythons[version]))
        for version, own in sorted(by_version.items())
    ]


def _first_day(files: list[_File]) -> date | None:
    return min((date.fromisoformat(f.uploaded[:10]) for f in files if f.uploaded), default=None)


def _files_at(place: str) -> list[_File]:
    """The files in a folder, or on a page of the simple repository API."""
    try:
        if re.match(r"https?://", place):
            return _download(place)
        path = Path(url2pathname(urlsplit(place).path) if place.startswith("file:") else place)
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            return _Links(page.read_text(encoding="utf-8")).files
        return [_File(file.name) for file in path.glob("*")]
    except (OSError, ValueError, KeyError) as error:
        if isinstance(error, HTTPError) and error.code == 404:
            return []
        raise BuildError(redact(f"cannot list the releases at {place}: {error}")) from None


def _download(url: str) -> list[_File]:
    request = Request(without_credentials(url), headers={"Accept": _ACCEPT})
    if (parts := urlsplit(url)).username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(login).decode()}"
        )
    with urlopen(request, timeout=60) as response:
        text = response.read().decode()
        if "json" not in response.headers.get_content_type():
            return _Links(text).files
    return [
        _File(file["filename"], bool(file.get("yanked")), file.get("upload-time"))
        for file in json.loads(text)["files"]
    ]


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.files: list[_File] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "a" and (link := given.get("href")):
            name = unquote(urlsplit(link).path.rpartition("/")[2])
            self.files.append(_File(name, "data-yanked" in given, given.get("data-upload-time")))
