"""A file means the same to us as to the real kubectl, whichever of the two wrote it."""

import io
import itertools
import json
import random
import re
import subprocess

import pytest

from controller.inspection.manifests import read_objects
from controller.kube.documents import write_documents
from sandbox import toolchain

TYPED = [
    *("123e4567", "12345e67", "0123e456", "1e-999", "2.592e+06", "2.0", "2.50", ".5e3", "-.5"),
    *("0644", "0o644", "0X1F", "0x" + "f" * 18, "0b_", "1_000", "08", "1" * 30, "1" * 400),
    *("y", "N", "yes", "Off", "TRUE", "tRUE", "~", "Null", "<<", "=", "--flag", "1408Mi"),
    *("4.2.0", "10.0.0.1", "12:30", "1:2.5", "2026-01-31", "2026-01-31T00:00:00Z"),
]
SHORT = [
    "".join(characters)
    for length in (1, 2, 3, 4)
    for characters in itertools.product("018.e_x+-", repeat=length)
    if characters != ("-",)  # unquoted, it begins a list
]
COMMITS = [f"{random.Random(seed).getrandbits(32):08x}" for seed in range(2000)]
VALUES = [*TYPED, *SHORT, *COMMITS]
HEADER = {"apiVersion": "example.com/v1", "kind": "Values", "metadata": {"name": "values"}}


def through_kubectl(text, output):
    command = [toolchain.kubernetes() / "kubectl", "label", "--local", "-f", "-", "absent-"]
    command += ["--kubeconfig", "/dev/null", "-o", output]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def read_by_kubectl(text):
    return json.loads(through_kubectl(text, "json"))["values"]


def read_by_us(text):
    (document,) = read_objects(io.BytesIO(text.encode()))
    return document["values"]


def written_by_kubectl(document):
    return through_kubectl(json.dumps(document), "yaml")


def written_by_us(document):
    return write_documents([document])


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (written_by_kubectl, read_by_us),
        (written_by_us, read_by_kubectl),
        (written_by_us, read_by_us),
    ],
    ids=["from-kubectl", "to-kubectl", "to-ourselves"],
)
def test_text_stays_text(write, read):
    texts = [*VALUES, ".inf", ".NaN"]
    keys = [text for text in texts if text != "<<"]  # kubectl writes that key as a merge
    values = [texts, dict.fromkeys(keys, "")]
    assert read(write(HEADER | {"values": values})) == values


def test_an_unquoted_value_is_what_kubectl_makes_of_it():
    text = write_documents([HEADER]) + "values:\n" + "".join(f"- {each}\n" for each in VALUES)
    for typed, ours, theirs in zip(VALUES, read_by_us(text), read_by_kubectl(text), strict=True):
        kept_as_text = re.fullmatch("[yYnN]|0[0-9]*[89][0-9]*", typed.replace("_", ""))
        expected = typed if kept_as_text else theirs
        assert ours == expected, typed
        if type(expected) is int and abs(expected) < 2**63:
            assert type(ours) is int, typed
