"""The user's settings for librdkafka. Any may be a secret, so no message here quotes one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tricklefit.errors import Invalid

_SECRET_KEY = re.compile(r"password|passphrase|secret|token$|key\.pem|jaas|oauthbearer\.config|assertion")


def read_properties(path: Path | None, assignments: Sequence[str]) -> dict[str, str]:
    """`assignments` are those of -X, which win over the file's."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path else []
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not text in UTF-8") from None
    entries = [
        (f"{path}, line {number}", line)
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith(("#", "!"))
    ]
    entries += [(f"-X number {number}", text) for number, text in enumerate(assignments, 1)]
    settings = {}
    for place, text in entries:
        key, equals, value = map(str.strip, text.partition("="))
        if not (equals and re.fullmatch(r"[a-z][a-z0-9._]*", key)):
            raise Invalid(f"{place}: expected KEY=VALUE, such as security.protocol=SASL_SSL")
        settings[key] = value
    return settings


def secrets_in(settings: Mapping[str, str]) -> list[str]:
    """The longest first, since one may hold another."""
    secrets = [value for key, value in settings.items() if value and _SECRET_KEY.search(key)]
    return sorted(secrets, key=len, reverse=True)
