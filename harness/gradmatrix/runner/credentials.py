"""Keeps credentials out of results, reports and logs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import unquote

from gradmatrix.results import Finding, Result

_USER_INFO = re.compile(r"(?<=://)(?!git@)[^/?#\s]+(?=@)")
_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|key|sig|secret|passw|auth|credential)[\w-]*=)[^&\s]+")
_SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|cred|cookie|api_?key|(^|_)(key|auth|pass|pat)(_|$)"
)
_TOKEN_LIKE = re.compile(r"\w\S{11,}")
_FREE_TEXT = {
    Result: ("reason", "output"),
    Finding: ("message", "source", "statements", "expected", "actual"),
}

_Record = TypeVar("_Record", Result, Finding)

_secrets: set[str] = set()


def remember_secrets(variables: Mapping[str, str], *, from_matrix: bool) -> None:
    """Notes the values to hide. What a matrix sets is judged more strictly than the shell's."""
    for name, value in variables.items():
        is_named_secret = _SECRET_NAME.search(name) and len(value) >= (4 if from_matrix else 8)
        looks_secret = from_matrix and _TOKEN_LIKE.fullmatch(value)
        if (is_named_secret or looks_secret) and not os.path.exists(value):
            _secrets.add(value)
        for user_info in _USER_INFO.findall(value):
            password = user_info.rpartition(":")[2]
            _secrets.update(form for form in (password, unquote(password)) if len(form) >= 6)


def redact(text: str) -> str:
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, "***")
    return _QUERY.sub(r"\1***", _USER_INFO.sub("***", text))


def without_credentials(url: str) -> str:
    return re.sub(_USER_INFO.pattern + "@", "", url)


def redact_names(cases: Iterable[str]) -> dict[str, str]:
    """A new name for each case with a credential among its parameters. No two become one."""
    renamed: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for case in sorted({case for case in cases if case.endswith("]")}):
        name, _, parameters = case[:-1].partition("[")
        if (hidden := redact(parameters)) != parameters:
            stem = f"{name}[{hidden}"
            renamed[case] = f"{stem}{taken[stem] or ''}]"
            taken[stem] += 1
    return renamed


def redact_result(result: Result) -> Result:
    if not (result.findings or result.reason or result.output or result.not_checked):
        return result
    return replace(
        _redact_fields(result),
        findings=tuple(map(_redact_fields, result.findings)),
        not_checked={check: redact(why) for check, why in result.not_checked.items()},
    )


def _redact_fields(record: _Record) -> _Record:
    texts = {name: getattr(record, name) for name in _FREE_TEXT[type(record)]}
    changes: dict[str, Any] = {name: text and redact(text) for name, text in texts.items()}
    return replace(record, **changes)
