"""Agents without the API's tool calls: the model's text ends in an action, and the output is a user message."""

import re

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact

AS_MESSAGES = "(user messages)"
"""Stands for the name of the tool."""
_EDGE_CHARS = 300

_OUTPUT = re.compile(
    r"\s*(?:<(?:returncode|exit_?code|stdout|output|observation|(?:tool|function)_(?:result|response|output)s?)[\s>]"
    r"|(?:call id: .*\n)?\W{0,4}observation\W{0,4}[:\n]"
    r"|(?:tool|function|command|code|execution) (?:call )?(?:result|output|response)\b[^\n:]{0,80}:"
    r"|(?:output|results?)(?: (?:of|from) [^\n:]{1,80})?:|\[tool_results?\]|tool [^\n:]{1,80} returned:"
    r"|exit ?code: ?-?\d"
    r"|\[\w+(?: for .*)?\] result:)",
    re.IGNORECASE,
)
_DATA = re.compile(r'\s*(?:<[\w-]+[\s>]|\{\s*"|\[\s*[{"]|```)')
_ACTION = re.compile(r"(?:```|</[\w-]+>|[\"\]}]\s*\}|^action input:.*)\s*\Z", re.IGNORECASE | re.MULTILINE)


@fact("looks", str)
def looks_of(block: Block) -> str:
    """`action` for a model's text, `output` or `data` for a user's, or else `plain`."""
    if block.form != "text":
        return "plain"
    if block.role == "assistant":
        return "action" if _ACTION.search(block.text[-_EDGE_CHARS:]) else "plain"
    start = block.text[:_EDGE_CHARS]
    if _OUTPUT.match(start):
        return "output"
    return "data" if _DATA.match(start) else "plain"


def is_output(block: Block, previous: Block, is_large: bool) -> bool:
    """For a user's text right after the model's. People reply to code too, but briefly and in prose."""
    looks = looks_of(block)
    return looks == "output" or (looks_of(previous) == "action" and (looks == "data" or is_large))
