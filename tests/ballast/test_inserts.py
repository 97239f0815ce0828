import pytest

from cachewatch.summary.as_json import encode
from tests.support.agents import Agent, Item, prose, tool
from tests.support.audits import summary_of

RULES, SKILL, NOTES = prose("rules", 300), prose("skill", 20), prose("server", 10)
FOLDER = "/home/secret-person/secret-project"
LAYOUTS = {
    "Claude Code": (
        "CLAUDE.md",
        f"<system-reminder>\nContents of {FOLDER}/CLAUDE.md (project instructions):\n\n{RULES}\n</system-reminder>\n"
        f"# MCP Server Instructions\n\nThese servers gave instructions:\n\n## crm\n{NOTES}\n\n"
        f"The following skills are available for use with the Skill tool:\n\n- deploy: {SKILL}\n\n{prose('rest', 50)}",
    ),
    "Gemini CLI": (
        "GEMINI.md",
        f"<available_skills>\n{SKILL}\n</available_skills>\n{prose('rest', 50)}\n"
        f"--- Context from: C:\\secret-person\\GEMINI.md ---\n{RULES}\n--- End of Context from: GEMINI.md ---\n\n"
        f"The following are instructions provided by the tool server 'crm':\n{NOTES}\n"
        "---[end of server instructions]---",
    ),
    "OpenCode": (
        "AGENTS.md",
        f"{prose('rest', 50)}\nInstructions from: {FOLDER}/AGENTS.md\n{RULES}\n\n<mcp_instructions>\n"
        f'  <server name="crm">\n{NOTES}\n  </server>\n</mcp_instructions>\n'
        f"<available_skills>\n{SKILL}\n</available_skills>",
    ),
}


def lines_by_name(audit, file):
    """Each insert's size in lines of prose, taking the file's as known."""
    tokens = {insert.name: insert.tokens for insert in audit.inserts}
    return {name: size / tokens[file] * 300 for name, size in tokens.items()}


@pytest.mark.parametrize("in_system", [True, False])
@pytest.mark.parametrize(("file", "text"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_each_insert_has_its_own_tokens_and_only_a_base_name(file, text, in_system):
    agent = Agent()
    if in_system:
        agent.system.append(text)
    else:
        agent.history.insert(0, Item("user", text))
    last = agent.warmed(2).audits[-1]
    assert lines_by_name(last, file) == pytest.approx({file: 300, "skills": 22, "crm": 12}, abs=2)
    assert b"secret" not in encode(last)


def test_a_large_file_is_named_with_its_share_of_the_bill():
    agent = Agent()
    text = f"# AGENTS.md instructions for {FOLDER}\n\n<INSTRUCTIONS>\n{RULES}\n</INSTRUCTIONS>"
    agent.history.insert(0, Item("user", text))
    billed = summary_of(*agent.warmed(2).audits).billed
    [insert] = billed.inserts
    assert insert.cost.usd == pytest.approx(billed.sections["injected"].cost.usd, rel=0.01)
    [large] = (it for it in billed.candidates if it.kind == "large_inserts")
    assert f"AGENTS.md, {insert.tokens_per_request:,} tokens and {insert.share_of_spend:.0%}" in large.detail


def test_a_heading_in_a_servers_instructions_is_another_server_only_if_it_has_tools():
    agent = Agent(tools=[tool("mcp__git__log")])
    agent.system.append(f"# MCP Server Instructions\n\nSo:\n\n## crm\n{NOTES}\n\n## Secret\n{NOTES}\n\n## git\n{NOTES}")
    audit = agent.send(read=0)
    tokens = {insert.name: insert.tokens for insert in audit.inserts}
    assert tokens.keys() == {"crm", "git"}
    assert tokens["crm"] == pytest.approx(2 * (tokens["git"] - audit.tools[0].definition_tokens), rel=0.15)


def test_a_file_that_the_agent_reads_holds_no_inserts():
    agent = Agent().warmed(0)
    assert agent.work(output=LAYOUTS["OpenCode"][1]).send().inserts == ()


@pytest.mark.parametrize(
    "text",
    [
        "Instructions from: Alice: fire Bob",
        "Instructions from: https://alice:Bob@example.com",
        "Instructions from: /home/me/fire Bob today.md",
        "Contents of the talks with Bob are in plan.md (secret):",
    ],
)
def test_prose_is_never_kept_as_the_name_of_a_file(text):
    assert b"Bob" not in encode(Agent(history=[Item("user", f"{text}\n{RULES}")]).send(read=0))
