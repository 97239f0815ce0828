"""Follows a printed fix in a Python program, as a reader would. It knows the phrases, and none of the settings."""

import ast
import re


def followed(fix, source):
    tree = ast.parse(source)
    for phrase, edit in _PHRASES.items():
        if match := re.match(phrase, fix):
            places = [edit(node, *match.groups()) for node in list(ast.walk(tree))]
            assert any(places), f"the program has no place for this: {fix}"
            imports = re.findall(r"`(from \S+ import \w+)`", fix)
            return "\n".join([*imports, ast.unparse(tree)])
    raise AssertionError(f"this gives no code to paste: {fix}")


def _expression(code):
    return ast.parse(code, mode="eval").body


def _is_call_of(node, name):
    return isinstance(node, ast.Call) and f".{ast.unparse(node.func)}".endswith(f".{name}")


def _pass(node, code, function):
    if not _is_call_of(node, function):
        return False
    keywords = [*node.keywords, *_expression(f"call({code})").keywords]
    node.keywords = list({keyword.arg: keyword for keyword in keywords}.values())
    return True


def _replace_values(node, code, name):
    """Of a keyword argument or a dictionary's key."""
    if isinstance(node, ast.keyword) and node.arg == name:
        node.value = _expression(code)
        return True
    keys = [ast.literal_eval(key) for key in node.keys] if isinstance(node, ast.Dict) else []
    if name in keys:
        node.values[keys.index(name)] = _expression(code)
    return name in keys


def _replace_call(node, function, code):
    return _pass(node, code, function)


def _add_to_each(node, code, name):
    if not (isinstance(node, ast.keyword) and node.arg == name):
        return False
    added = _expression(f"{{{code}}}")
    for dictionary in node.value.elts:
        dictionary.keys += added.keys
        dictionary.values += added.values
    return True


def _send_system_prompt_as(node, code):
    keys = [ast.literal_eval(key) for key in node.keys] if isinstance(node, ast.Dict) else []
    if "content" not in keys or ast.unparse(node.values[keys.index("content")]) != "system_prompt":
        return False
    return _replace_values(node, code, "content")


_PHRASES = {
    r"Pass `([^`]+)` to (?:the )?([\w.]*\w)": _pass,
    r"Use `([^`]+)` for every (\w+)": _replace_values,
    r"Use `(\w+)\(([^`]+)\)`": _replace_call,
    r"Add `([^`]+)` to each of the (\w+)": _add_to_each,
    r"Make the system or developer message's content `([^`]+)`": _send_system_prompt_as,
}
