"""What the demo agent is told, and the tools it is given. The shop and its systems are made up."""

from cachewatch.demo.prompt_cache import Json

ROLE = """\
You are the maintenance agent for an online shop's checkout service.
You take one ticket at a time, find the cause, and leave a small, tested change for review.
"""

HANDBOOK = """\
# The service
Checkout is a Python application in front of PostgreSQL. A basket becomes an order in three steps: pricing adds up
the lines and applies discounts, tax adds the rate of the delivery country, and payment reserves the total with the
card processor. Each step has its own package under checkout/ and its own tests under tests/. Money is a Decimal in
the shop's currency until the moment it is sent to the processor, which takes whole cents.

# How to work
1. Read the ticket twice. Say in one sentence what the customer saw and what they should have seen.
2. Reproduce the fault with a test before you change any code. If you cannot reproduce it, report what you tried.
3. Search before you read, and read a file before you edit it. Prefer the narrowest search that could answer.
4. Change as little as will fix the cause. Do not rename, reformat or tidy code that the ticket does not touch.
5. Run the tests of the package that you changed, and then the whole suite.
6. Hand a wide survey of the code to a subagent, and ask it for file names and line numbers, not for opinions.

# Rules about money
Round once, at the end of a calculation, and round halves up. Never use a float for an amount. Discounts apply
before tax. A refund may not exceed what was captured, and a captured payment is never edited: it is corrected by a
second entry. If a fix changes the total of an order that has already been paid, stop and ask a person.

# Rules about data
Production is read-only for you. Logs may hold order numbers, and must never hold names, addresses or card details.
Do not paste log lines into a commit message. A migration has to run while the previous release is still serving,
so add a column in one release and begin to depend on it in the next.

# Incidents
When a ticket is marked as an incident, the first job is to find when it began and what changed at that time. Compare
a failing host with a healthy one. Say which statements are measured and which are guesses. Propose a rollback when
the last release is the likely cause, but leave the decision to the engineer on call.

# Your report
Open with the cause, in words that the support team could pass on to the customer. Then list the files that you
changed, the test that now covers the fault, and anything that you noticed and left alone. Keep it under two hundred
words. If the tests do not pass, say so in the first line.
"""

SURVEYOR_ROLE = """\
You survey a code base for another agent. You cannot change anything.
Answer with file names and line numbers, most relevant first, and quote no more than one line from each place.
"""

SUMMARY_REQUEST = (
    "The context is nearly full. Write a detailed summary of the conversation so far, "
    "so that the work can continue from the summary alone."
)

SUMMARY = """\
This session is being continued from a previous conversation that ran out of context. Summary:
Payments have timed out since release 412. The logs of all hosts show slow replies from the card processor only on
requests that opened a new connection. Release 412 lowered the pool size. A canary with the old size is running.
"""


def _tool(name: str, description: str, /, **parameters: str) -> Json:
    properties = {key: {"type": "string", "description": meaning} for key, meaning in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)[:1]}
    return {"name": name, "description": description, "input_schema": schema}


READ_FILE = _tool(
    "read_file",
    "Read a text file from the repository and return it with line numbers. Read a file before you edit it.",
    path="Path from the root of the repository.",
    lines="An optional range such as 40-120. The whole file is returned without it.",
)
SEARCH_CODE = _tool(
    "search_code",
    "Search the repository with a regular expression. Returns each matching line with its file and line number.",
    pattern="The regular expression. Matching is case-sensitive.",
    folder="Search only below this folder.",
)
RUN_TESTS = _tool(
    "run_tests",
    "Run the test suite, or a part of it, in a clean container. Returns the failures and the closing summary.",
    target="A folder, a file or the name of one test.",
)
EDIT_FILE = _tool(
    "edit_file",
    "Replace one passage of a file. The edit is refused unless the old text occurs exactly once.",
    path="Path from the root of the repository.",
    old="The text to replace, with enough context to be unique.",
    new="The text to put in its place.",
)
FETCH_PAGE = _tool(
    "fetch_page",
    "Download a page from the company wiki and return it as the server sent it.",
    path="The page's path on the wiki.",
)
DELEGATE = _tool(
    "delegate",
    "Give a read-only task to a subagent with a fresh context, and wait for its report.",
    task="Everything that the subagent needs to know. It cannot see this conversation.",
)
READ_LOGS = _tool(
    "read_logs",
    "Return the request log of one production host, oldest line first.",
    host="The host's name, such as checkout-3.",
    since="How far back to go, such as 30m or 2h.",
)
CANARY_STATUS = _tool(
    "canary_status", "Report whether a canary deployment is pending, running or finished.", release="Its number."
)

CALENDAR_SERVER = [
    _tool(
        "mcp__calendar__list_events",
        "List the events of a calendar between two times, with their guests, rooms and recurrence rules. "
        "Cancelled events are left out. Long lists come in pages.",
        calendar="The calendar's address, or primary for the user's own.",
        start="The earliest start, in RFC 3339 form.",
        end="The latest end, in RFC 3339 form.",
        page="The token from the previous page of results.",
    ),
    _tool(
        "mcp__calendar__create_event",
        "Create an event and invite its guests. Check that they are free first, and never invite a whole "
        "mailing list unless the user asked for it.",
        title="What guests see in their calendars.",
        start="When the event begins, in RFC 3339 form.",
        minutes="How long it lasts.",
        guests="Addresses, separated by commas.",
        recurrence="An optional RFC 5545 rule for a repeating event.",
    ),
    _tool(
        "mcp__calendar__find_free_time",
        "Find times at which all of the given people are free, within each person's working hours and time zone. "
        "Returns the five earliest.",
        people="Addresses, separated by commas.",
        minutes="The length of the meeting.",
        before="Give up if nothing is free before this date.",
    ),
    _tool(
        "mcp__calendar__cancel_event",
        "Cancel an event and tell its guests. For a repeating event, say whether the whole series is meant.",
        event="The id that list_events returned.",
        extent="Either occurrence or series.",
        note="An optional message to the guests.",
    ),
]

TICKET_TOOLS = [READ_FILE, SEARCH_CODE, RUN_TESTS, EDIT_FILE, FETCH_PAGE, DELEGATE, *CALENDAR_SERVER]
SURVEY_TOOLS = [READ_FILE, SEARCH_CODE]
INCIDENT_TOOLS = [READ_LOGS, CANARY_STATUS, *CALENDAR_SERVER]
