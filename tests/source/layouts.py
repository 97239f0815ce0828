"""Projects as people lay them out, each with the prompt that it sends. `python -m tests.source.layouts` scores them.

In a file, HERE marks the line that should be found, and is removed. A layout without it must give nothing.
"""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from cachewatch.records import Source
from cachewatch.source.finder import SourceFinder
from tests.support.agents import Agent, prose

HERE = "«here»"
A = "You are the support agent of Northwind Outfitters."
B = "Never promise a refund before you have checked the order."
TIMES = ("2026-03-01 10:15:07", "2026-03-01 10:16:41")
PLAIN = f"{A}\nCurrent time: @\n{B}"
SHORT = f"{A}\nTime: @\n{B}"
BARE = f"{A}\n@\n{B}"
F_STRING = f'def system(now):\n    return f"""{A}\nCurrent time: {{now}}{HERE}\n{B}"""\n'
COPY = F_STRING.replace(HERE, "")
OTHER_AGENT = 'P = f"""You review pull requests for style.\nTime: {now}\nQuote the line that you comment on."""\n'


class Layout(NamedTuple):
    files: dict
    prompt: str = PLAIN
    """`@` stands for the value."""
    values: tuple = TIMES
    in_tool: bool = False


def text(template):
    """`<A>` and `<B>` are the two stable sentences, and `<!>` is the mark."""
    return template.replace("<A>", A).replace("<B>", B).replace("<!>", HERE)


def one(name, template, prompt=PLAIN, **options):
    return Layout({name: text(template)}, text(prompt), **options)


RENDERED = PLAIN.replace("@", TIMES[1])
NAMES = ("Ada Lovelace", "Grace Hopper")

LAYOUTS = {
    "f-string": Layout({"app/agent.py": F_STRING}),
    "f-string with a call": one("a.py", 'P = f"<A>\\nCurrent time: {datetime.now():%Y-%m-%d %H:%M:%S}\\n<B>"<!>'),
    "f-string with quotes in the field": one(
        "a.py", "P = f'''<A>\nCurrent time: {now().strftime(\"%F %T\")}<!>\n<B>'''"
    ),
    "format": one("a.py", 'T = """<A>\nCurrent time: {}<!>\n<B>"""\n\nP = T.format(now())'),
    "percent": one("a.py", 'T = """<A>\nCurrent time: %(now)s<!>\n<B>""" % values'),
    "string.Template": one("a.py", 'T = Template("""<A>\nCurrent time: $now<!>\n<B>""")'),
    "replace": one("prompt.txt", "<A>\nCurrent time: __NOW__<!>\n<B>"),
    "implicit concatenation": one(
        "a.py",
        'P = (\n  "You are the support agent "\n  "of Northwind Outfitters.\\n"\n  "Current "\n'
        '  f"time: {now}\\n"<!>\n  "<B>"\n)',
    ),
    "plus": one("a.py", 'P = ("<A>\\n"\n  + "Current time: " + str(now()) + "\\n"<!>\n  + "<B>")'),
    "dedent": one(
        "a.py", 'def p():\n    return dedent(f"""\\\n        <A>\n        Current time: {now}<!>\n        <B>\n    """)'
    ),
    "appended lines": one(
        "a.py", 'parts.append("<A>")\nparts.append(f"Time: {now}")<!>\nif strict:\n    parts.append("<B>")', SHORT
    ),
    "joined list, bare value": one("a.py", 'P = "\\n".join([\n  "<A>",\n  f"{now}",<!>\n  "<B>",\n])', BARE),
    "value first": one("a.py", 'P = f"""{now}<!>\n<A>\n<B>"""', "@\n<A>\n<B>"),
    "value last": one("a.py", 'P = f"""<A>\n<B>\nToday\'s date is {now}."""<!>', "<A>\n<B>\nToday's date is @."),
    "among other holes": one(
        "a.py",
        'P = f"""<A>\nUser: {user}\nTime: {now}<!>\nPlan: {plan}\n<B>"""',
        "<A>\nUser: Ada Lovelace\nTime: @\nPlan: gold\n<B>",
    ),
    "bare among bare holes": one("a.py", 'P = f"""<A>\n{user}\n{now}<!>\n<B>"""', "<A>\nAda Lovelace\n@\n<B>"),
    "JSON in an f-string": one(
        "a.py", 'P = f"""<A>\nContext: {{"now": "{now}"}}<!>\n<B>"""', '<A>\nContext: {"now": "@"}\n<B>'
    ),
    "XML tags": one("a.py", 'P = f"""<A>\n<now>{now}</now><!>\n<B>"""', "<A>\n<now>@</now>\n<B>"),
    "template literal": one("src/p.ts", "const p = () => `<A>\nCurrent time: ${new Date().toISOString()}<!>\n<B>`;"),
    "template literal in an object": one(
        "p.js", "run({ role: 'system', content: `<A>\\nCurrent time: ${fmt({ tz })}\\n<B>` });<!>"
    ),
    "JS plus": one(
        "p.js", "const p = '<A>\\n' +\n  'Current time: ' + new Date().toISOString() + '\\n' +<!>\n  '<B>';"
    ),
    "Go": one("p.go", "p := fmt.Sprintf(`<A>\nCurrent time: %s<!>\n<B>`, time.Now())"),
    "Jinja": one(
        "t/system.j2",
        "{# The main prompt #}\n<A>\n{% if clock %}\nCurrent time: {{ now | date('iso') }}<!>\n{% endif %}\n<B>",
    ),
    "Markdown": one(
        "prompts/system.md", "# Role\n\n<A>\n\n- **Time:** {{now}}<!>\n\n<B>", "# Role\n\n<A>\n\n- **Time:** @\n\n<B>"
    ),
    "YAML block": one("agents.yaml", "support:\n  system: |\n    <A>\n    Time: {now}<!>\n    <B>\n", SHORT),
    "YAML folded": one(
        "agents.yml", "system: >\n  <A> Current\n  time: {now}.<!>\n  <B>\n", "<A> Current time: @. <B>"
    ),
    "YAML plain": one("tasks.yaml", "a: 1\ngoal: It is {now}. <A><!>\n", "It is @. <A>"),
    "JSON": one("p.json", '{\n  "name": "support",\n  "system": "<A>\\nCurrent time: {now}\\n<B>"<!>\n}'),
    "JSON on one line": one("p.json", '{"system": "<A>\\nCurrent time: {now}\\n<B>"}<!>'),
    "JSON with escapes": one(
        "p.json",
        json.dumps({"s": "Du berätst Kundinnen über Rückgaben.\nUhrzeit: {now}\nGrüße höflich zurück."}) + "<!>",
        "Du berätst Kundinnen über Rückgaben.\nUhrzeit: @\nGrüße höflich zurück.",
    ),
    "Chinese": one(
        "a.py",
        'P = f"""你是一家户外用品商店的客服助手。\n当前时间：{now}<!>\n在核对订单之前不要承诺退款。"""',
        "你是一家户外用品商店的客服助手。\n当前时间：@\n在核对订单之前不要承诺退款。",
    ),
    "BOM and CRLF": Layout({"p.md": "\ufeff" + text("Time: {now}<!>\r\n<A>\r\n<B>")}, f"Time: @\r\n{A}\r\n{B}"),
    "CRLF in the file only": Layout({"a.py": F_STRING.replace("\n", "\r\n")}),
    "neighbours decide": Layout({"review.py": OTHER_AGENT, "support.py": F_STRING.replace("Current t", "T")}, SHORT),
    "neighbours decide in one file": one("a.py", OTHER_AGENT + 'Q = f"""<A>\nTime: {now}<!>\n<B>"""', SHORT),
    "header before a file": Layout(
        {"a.py": text('P = f"Time: {now}\\n" + Path("p.md").read_text()<!>'), "p.md": f"{A}\n{B}"}, f"Time: @\n{A}\n{B}"
    ),
    "line made elsewhere": Layout(
        {"p.j2": text("<A>\n{{ context }}\n<B>"), "context.py": text('def c():\n    return f"Current time: {now}"<!>')}
    ),
    "line from a library": one("p.j2", "<A>\n{{ context }}<!>\n<B>"),
    "beside a log line": Layout(
        {"a.py": text('log.info(f"Time: {t}")\nP = HEAD + f"Time: {now}\\n" + TAIL<!>'), "c.py": f'HEAD = "{A}"'}, SHORT
    ),
    "beside rendered copies": Layout({"a.py": F_STRING, "README.md": RENDERED, "out.txt": RENDERED}),
    "an id": one(
        "a.py",
        'P = f"""<A>\nRequest id: {uuid4()}<!>\n<B>"""',
        "<A>\nRequest id: @\n<B>",
        values=("0b1e4c1e-52f1-4b6e-9d55-0c7a1f3e9a10", "7f3a9d20-1c44-4e0b-8a21-5b9e6d7c3f02"),
    ),
    "an id with a prefix": one(
        "a.py",
        'P = f"""<A>\nSession id: sess_{token}<!>\n<B>"""',
        "<A>\nSession id: sess_@\n<B>",
        values=("9f2c71ab03de", "41bb7e09c5fa"),
    ),
    "a clock in two holes": one("a.py", 'P = f"""<A>\nCurrent time: {day} {hour}<!>\n<B>"""'),
    "a counter": one("a.py", 'P = f"""<A>\nStep {n} of {total}.<!>\n<B>"""', "<A>\nStep @ of 9.\n<B>", values="34"),
    "a name": one("a.py", 'P = f"""<A>\nYou talk to {name}.<!>\n<B>"""', "<A>\nYou talk to @.\n<B>", values=NAMES),
    "a list in another order": one(
        "a.py",
        'P = f"""<A>\nSkills: {", ".join(skills)}<!>\n<B>"""',
        "<A>\nSkills: @\n<B>",
        values=("refunds, orders, sizes", "sizes, refunds, orders"),
    ),
    "inside a long value": one(
        "a.py",
        'P = f"""<A>\nNotes:\n{notes}<!>\n<B>"""',
        "<A>\nNotes:\nlikes tents\n@\nlives in Oslo\n<B>",
        values=("owns a canoe", "wants a kayak"),
    ),
    "a line under a condition": one(
        "a.py",
        'p = "<A>\\n"\nif hurry:\n    p += "Answer in one sentence and skip the greeting.\\n"<!>\np += "<B>"',
        "<A>\n@<B>",
        values=("", "Answer in one sentence and skip the greeting.\n"),
    ),
    "reworded below a hole": one(
        "p.md",
        "<A>\nUser: {user}\nAlways answer in formal English.<!>\n<B>",
        "<A>\nUser: Ada\nAlways answer in @ English.\n<B>",
        values=("plain", "formal"),
    ),
    "tool description": one(
        "tools.py",
        'TOOL = {\n  "name": "read",\n  "description": f"Search the order database. Data as of {now}.",<!>\n}',
        "Search the order database. Data as of @.",
        in_tool=True,
    ),
    "short tool description": one(
        "t.ts", "const t = tool({ description: `Orders as of ${now}` });<!>", "Orders as of @", in_tool=True
    ),
    "a name in a list": one("a.py", 'P = "\\n".join([\n "<A>",\n now.isoformat(),<!>\n "<B>",\n])', BARE),
    "label and comma": one("a.py", 'P = "".join([\n "<A>\\n",\n "Current time: ", now(),<!>\n "\\n<B>",\n])'),
    "strftime": one("a.py", 'p = now.strftime("""<A>\nCurrent time: %Y-%m-%d %H:%M:%S<!>\n<B>""")'),
    "Django": one("a.txt", "<A>\nCurrent time: {% now 'c' %}<!>\n<B>"),
    "an escaped emoji": one("a.json", json.dumps(f"{A}\nTime 🕐 {{now}}\n{B}") + "<!>", "<A>\nTime 🕐 @\n<B>"),
    "a block of its own": one("a.py", 'system = [{"type": "text", "text": f"Time: {now}"}, RULES]<!>', "Time: @"),
    "beside a version in a comment": one(
        "a.py", '# P = f"<A>\\nCurrent time: {now}\\n<B>"\nP = f"<A>\\nCurrent time: {now}\\n<B>"<!>'
    ),
    "a heading": Layout(
        {"a.py": text('P = f"""\n# Time: {now}<!>\n{rules}"""'), "r.md": f"{A}\n{B}"}, f"# Time: @\n{A}\n{B}"
    ),
    "a tool's docstring": one(
        "t.py",
        'def search():\n    """Search the orders.\n\n    Data as of {now}.<!>\n    """',
        "Search the orders.\n\nData as of @.",
        in_tool=True,
    ),
    "only a label on a screen": Layout({"a.py": 'st.write(\n  f"Time: {t}"\n)', "r.md": f"{A}\n{B}"}, SHORT),
    "a suffix on the value": one("a.py", 'P = f"""<A>\nTime: {now}Z<!>\n<B>"""', "<A>\nTime: @Z\n<B>"),
    "deep in a long file": Layout({"a.py": "x = {1: 2}\n" * 900 + F_STRING + "y = [3]\n" * 900}),
    "two copies": Layout({"a.py": COPY, "b.py": COPY}),
    "two near copies": Layout({"a.py": COPY, "old.py": COPY.replace("the order", "it")}),
    "only rendered copies": Layout({"README.md": RENDERED, "expected.txt": PLAIN.replace("@", "2025-01-01 09:00:00")}),
    "another project": Layout({"review.py": OTHER_AGENT}, SHORT),
    "only a log line": Layout({"a.py": 'print(f"Time: {elapsed}")', "p.md": f"{A}\n{B}"}, SHORT),
    "a label that goes on": Layout({"a.py": 's = f"Time: {elapsed} seconds"', "p.md": f"{A}\n{B}"}, SHORT),
    "a longer label": Layout({"a.py": 's = f"Build Time: {elapsed}"', "p.md": f"{A}\n{B}"}, SHORT),
    "a label with other marks": Layout({"a.py": f'A = "{A}"\n\ns = f"Time={{elapsed}}"'}, SHORT),
    "a label twice": Layout({"a.py": 's = f"Time: {a}"', "b.py": 's = f"Time: {b}"', "p.md": f"{A}\n{B}"}, SHORT),
    "appended by a library": one("a.py", 'P = f"""<A>\n<B>\nUser: {user}"""', "<A>\n<B>\nUser: Ada\nThe clock says @"),
    "holes that cannot be told apart": one(
        "a.py", 'P = f"""<A>\n{a}\n{b}\n{c}\n<B>"""', "<A>\nAda Lovelace\n@\ngold plan\n<B>"
    ),
}


def culprit_of(layout):
    """From the real auditor, after two rounds. Stable text follows in a block of its own, so that the miss costs."""
    agent = Agent()
    for value in layout.values:
        prompt = layout.prompt.replace("@", value)
        if layout.in_tool:
            agent.tools[0] = agent.tools[0] | {"description": prompt}
        else:
            agent.system = [prompt, prose("rules", 250)]
        audit = agent.send(read=0)
        agent.work()
    return audit.cache.causes[0]


def write(folder, files):
    """Returns the marked line."""
    expected = None
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace(HERE, "").encode())
        if HERE in content:
            expected = Source(name, content.partition(HERE)[0].count("\n") + 1)
    return expected


def found_in(folder, layout, **options):
    return SourceFinder(folder, **options).locate([culprit_of(layout)]).sources[0]


if __name__ == "__main__":
    right = given = findable = 0
    for title, layout in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as name:
            expected = write(Path(name), layout.files)
            found = found_in(Path(name), layout)
        findable += expected is not None
        given += found is not None
        right += found is not None and found == expected
        if found != expected:
            print(f"{title}: expected {expected}, found {found}")
    print(f"{len(LAYOUTS)} layouts: precision {right}/{given}, recall {right}/{findable}")
