"""The ways in which emitters pack structure into attributes. What cannot be unpacked was cut short, and is None."""

import ast
import json
import warnings
from typing import Any

from cachewatch.apis.jsonish import Object, as_object, load
from cachewatch.errors import NotAuditable

MAX_REPR_CHARS = 8 * 2**20
MAX_REPR_COMMAS = 200_000
"""Python's parser takes about a kilobyte for each element."""
MAX_KEY_PARTS = 12


def from_json(value: Any) -> Any:
    """Spans hold JSON text where events hold the structure itself."""
    if not isinstance(value, str):
        return value
    try:
        return load(value.encode(errors="surrogatepass"))
    except NotAuditable:
        return None


def from_repr(value: Any) -> Any:
    """For a value that may have been written with Python's `str`. Nothing in it is run."""
    parsed = from_json(value)
    if parsed is not None or not isinstance(value, str):
        return parsed
    if len(value) > MAX_REPR_CHARS or value.count(",") > MAX_REPR_COMMAS:
        return None
    try:
        # The parser's warnings would quote the text.
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(value)))
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        return None


def unflattened(attributes: Object) -> Object:
    """`{"0.role": "user"}` becomes `{"0": {"role": "user"}}`."""
    tree: Object = {}
    for key, value in attributes.items():
        *branches, leaf = key.split(".", MAX_KEY_PARTS)
        node = tree
        for branch in branches:
            if not isinstance(node.get(branch), dict):
                node[branch] = {}
            node = node[branch]
        node[leaf] = value
    return tree


def numbered(tree: Any) -> list[Object]:
    """The members of an unflattened list, in order."""
    members = as_object(tree)
    numbers = sorted((key for key in members if key.isdecimal()), key=lambda key: (len(key), key))
    return [as_object(members[number]) for number in numbers]
