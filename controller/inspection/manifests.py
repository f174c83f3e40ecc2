"""Finds the objects in files and folders, as kubectl does: YAML, JSON, and Lists of either."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from controller.kube.documents import DocumentError, read_documents
from controller.kube.objects import Json

MAX_BYTES = 16 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_NO_OBJECT = "it has text that is not a Kubernetes object; remove it or add a #"


class NoObjectsError(DocumentError):
    """The file can be read, and is something other than manifests."""


def files_in(folder: Path) -> Iterator[Path]:
    """At any depth, but for hidden folders such as .git."""
    for directory, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(directory, name) for name in sorted(names))
        yield from (path for path in paths if path.suffix.lower() in _SUFFIXES and path.is_file())


def read_objects(source: BinaryIO) -> list[Json]:
    data = source.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DocumentError(f"it is larger than {MAX_BYTES >> 20} MiB; split it")
    documents = read_documents(data)
    if all(document is None for document in documents):
        raise NoObjectsError("it is empty")
    if not any(map(_may_hold_objects, documents)):
        raise NoObjectsError(_NO_OBJECT)
    _make_whole_numbers_integers(documents)
    return list(_objects(documents))


def _make_whole_numbers_integers(values: Any) -> None:
    """As kubectl does. Helm writes 2592000 as 2.592e+06, also where a field takes an integer."""
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        if isinstance(value, dict | list):
            _make_whole_numbers_integers(value)
        elif isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
            values[key] = int(value)


def _may_hold_objects(document: object) -> bool:
    if isinstance(document, list):
        return not document or any(map(_may_hold_objects, document))
    return isinstance(document, dict)


def _objects(documents: list[Any]) -> Iterator[Json]:
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document)
        elif isinstance(document, dict):
            is_list = str(document.get("kind")).endswith("List") and "items" in document
            yield from _objects([document["items"]]) if is_list else [document]
        elif document is not None:
            raise DocumentError(_NO_OBJECT)
