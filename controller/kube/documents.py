"""Reads and writes files as kubectl does, within limits that bound the time and the memory."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from controller.kube.objects import Json
from controller.kube.scalars import NEEDS_QUOTES, read_number

MAX_DEPTH = 64
MAX_VALUES = 2_000_000  # with aliases expanded
MAX_ALIASED = 4 * 2**20  # what aliases may add, in characters

_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = {None, "!"} | {
    f"{_TAG}{tag}" for tag in ["str", "int", "float", "bool", "null", "map", "seq"]
}
_UNQUOTED_NUMBER = "!number"  # a tag of our own, so that !!int and !!float keep their checks
_TEXT_UNLESS_A_NUMBER = {f"{_TAG}{tag}" for tag in ["int", "float", "timestamp", "value"]}
_TOO_COMPLEX = f"it nests deeper than {MAX_DEPTH} levels, or has over {MAX_VALUES:,} values"
_TOO_ALIASED = f"with its aliases it has over {MAX_VALUES:,} values, or grows by over 4 MiB"
_NUMBER_LIMIT = 100  # characters
_NO_NUMBER = "it has a number that JSON cannot hold; put it in quotes"
_SURROGATE = re.compile("[\ud800-\udfff]")
# What comes along when a manifest is pasted, and breaks it.
_HINTS = {
    rb"(?m)^ *\t": "indent with spaces, not tabs",
    rb"(?m)^```": "remove the ``` lines around it",
    b"\xc2\xa0": "replace its non-breaking spaces with ordinary ones",
}


class DocumentError(Exception):
    """The file as a whole cannot be read."""


class _Loader(yaml.CSafeLoader):
    """PyYAML, but without the YAML 1.1 oddities that kubectl does not share."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        is_unquoted = kind is yaml.ScalarNode and implicit[0]
        if is_unquoted and read_number(value) is not None:
            return _UNQUOTED_NUMBER
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return f"{_TAG}str" if tag in _TEXT_UNLESS_A_NUMBER else tag

    def construct_map(self, node: yaml.MappingNode) -> Iterator[Json]:
        keys = [
            key
            for key, _ in node.value
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge"
        ]
        for key in keys:
            key.tag = f"{_TAG}str"
        content = _empty_map([key.value for key in keys])
        yield content  # PyYAML fills a map after it has handed it out
        content.update(self.construct_mapping(node))  # type: ignore[arg-type]


_Loader.add_constructor(_UNQUOTED_NUMBER, lambda _, node: read_number(node.value))
_Loader.add_constructor(f"{_TAG}map", _Loader.construct_map)
_Loader.add_constructor(f"{_TAG}merge", lambda _, node: node.value)  # << anywhere but as a key


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# PyYAML quotes the text that it would resolve to another tag.
_Dumper.add_implicit_resolver(_UNQUOTED_NUMBER, NEEDS_QUOTES, None)


class _WithRepeatedKeys(dict[str, Any]):
    repeated: list[str]


def _empty_map(keys: list[str]) -> Json:
    if len(set(keys)) == len(keys):
        return {}
    content = _WithRepeatedKeys()
    content.repeated = [key for key, count in Counter(keys).items() if count > 1]
    return content


def repeated_keys(value: object, path: str = "") -> Iterator[str]:
    """The paths of the keys that a file had more than once. As in kubectl, the last one counts."""
    if isinstance(value, _WithRepeatedKeys):
        yield from (f"{path}.{key}".lstrip(".") for key in value.repeated)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from repeated_keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from repeated_keys(item, f"{path}[{index}]")


def read_documents(data: bytes, max_values: int = MAX_VALUES) -> list[Any]:
    """Values that JSON can hold."""
    documents = _parse(data, max_values)
    _check_content(documents)
    return documents


def write_documents(documents: Iterable[Json]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, explicit_start=True, sort_keys=False)


def _parse(data: bytes, max_values: int) -> list[Any]:
    # JSON's parser cannot be stopped half-way, so its values are estimated first.
    if max(data.count(b","), data.count(b"[") + data.count(b"{")) > max_values:
        raise DocumentError(_TOO_COMPLEX)
    try:
        # JSON is almost YAML, but PyYAML does not take its surrogate pairs.
        return [json.loads(data, object_pairs_hook=_json_map)]
    except (ValueError, RecursionError):
        pass
    try:
        _check_events(data, max_values)
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hints = [hint for sign, hint in _HINTS.items() if re.search(sign, data)]
        raise DocumentError("; ".join([f"{where}{error.problem}", *hints])) from None
    except yaml.reader.ReaderError as error:
        raise DocumentError(
            f"byte {error.position}: {error.reason}; save it as UTF-8 text"
        ) from None
    except ValueError as error:
        raise DocumentError(f"a value cannot be read ({error!s:.100}); put it in quotes") from None
    except (LookupError, TypeError):
        raise DocumentError("a value is not what its YAML tag says; remove the tag") from None
    except RecursionError:
        raise DocumentError(_TOO_COMPLEX) from None


def _json_map(pairs: list[tuple[str, Any]]) -> Json:
    content = _empty_map([key for key, _ in pairs])
    content.update(pairs)
    return content


def _check_events(data: bytes, max_values: int) -> None:
    """From the events alone, since building the values of a deep or aliased file is the danger."""
    values = length = aliased = 0
    sizes: dict[str | None, tuple[int, int]] = {}  # by anchor: its values and their length
    open_collections = []
    for event in yaml.parse(data, _Loader):
        size = (1, 1)
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, size)
            aliased += size[1]
        elif isinstance(event, yaml.ScalarEvent):
            _check_tag(event.tag, event.value)
            size = sizes[event.anchor] = (1, len(event.value) + 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            _check_tag(event.tag, "")
            open_collections.append((event.anchor, values, length))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, length_before = open_collections.pop()
            sizes[anchor] = (values - values_before, length - length_before)
        values, length = values + size[0], length + size[1]
        if len(open_collections) > MAX_DEPTH or values > max_values:
            raise DocumentError(_TOO_COMPLEX)
        if aliased > MAX_ALIASED:
            raise DocumentError(_TOO_ALIASED)


def _check_tag(tag: str | None, value: str) -> None:
    if tag not in _JSON_TAGS:
        raise DocumentError("it has a YAML tag that JSON cannot hold, such as !!binary; remove it")
    if tag in (f"{_TAG}int", f"{_TAG}float") and len(value) > _NUMBER_LIMIT:
        raise DocumentError(_NO_NUMBER)


def _check_content(value: object, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise DocumentError(_TOO_COMPLEX)
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_content(item, depth + 1)
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise DocumentError("it has half of a \\u surrogate pair; write the character itself")
    elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:  # or NaN
        raise DocumentError(_NO_NUMBER)
