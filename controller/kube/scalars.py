"""What an unquoted YAML value is. PyYAML has other rules for that than kubectl."""

import math
import re

_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]+|0o[0-7]+|0b[01]+|0|[1-9][0-9]{0,19})", re.IGNORECASE)
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
# Such as the month 08. It is no octal number, so it stays text, although kubectl makes it 8.
_PADDED_DECIMAL = re.compile(r"0[0-7]*[89][0-9]*")

# All that kubectl could take for a number, and its two booleans that PyYAML lacks.
NEEDS_QUOTES = re.compile(r"([-+.0-9][-+._0-9a-fox]*|y|n)\Z", re.IGNORECASE)


def read_number(text: str) -> int | float | None:
    """None for text. That includes 12:30, and the commit 123e4567, which is too large a number."""
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = _without_separators(text)
    if _PADDED_DECIMAL.fullmatch(digits):
        return None
    is_octal = _OCTAL.fullmatch(digits)
    if is_octal or _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if is_octal else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return None


def _without_separators(text: str) -> str:
    """kubectl ignores any underscore in a value that begins with a digit or a sign."""
    if text.startswith((".", "_")):
        return re.sub(r"(?<=[0-9])_(?=[0-9])", "", text)
    return text.replace("_", "")
