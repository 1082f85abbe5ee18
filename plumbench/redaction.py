"""Keeping keys and tokens out of reports, logs and the cache."""

import os
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(^|[_-])((api_?)?key|token|secret|password|passwd|credentials?|auth(orization)?|headers)$",
    re.IGNORECASE,
)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=[?&])[\w-]*(key|token|sig\w*)=[^&\s'\"]+", re.I)
_SHORTEST_SECRET = 6  # hiding shorter values, such as "1" or "true", would garble every message


def redact(text: str, options: Mapping[str, Any] | None = None) -> str:
    """Hide credentials in addresses, and the values of secret options and environment variables."""
    for name, value in (*os.environ.items(), *(options or {}).items()):
        if _SECRET_NAME.search(name) and len(str(value)) >= _SHORTEST_SECRET:
            text = text.replace(str(value), HIDDEN)
    return _URL_SECRETS.sub(HIDDEN, text)


def redact_options(options: Mapping[str, Any]) -> dict[str, Any]:
    def shown(name: str, value: Any) -> Any:
        if _SECRET_NAME.search(name):
            return HIDDEN
        if isinstance(value, Mapping):
            return redact_options(value)
        return value if isinstance(value, bool | int | float | None) else redact(str(value), options)

    return {name: shown(name, value) for name, value in options.items()}
