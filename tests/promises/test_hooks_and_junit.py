"""What users' hooks are given and may answer, and the shape of a JUnit report."""

import json
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

from axl.clients.cli.junit import junit
from support.daemon import call, eventually, spawn
from support.surface.pins import pin
from support.surface.shapes import of_value
from support.turns import YES, configure, direct, events, results, settled, start, trust, turn

DELEGATING = YES.model_copy(update={"delegate": True})
FORMS = {"a count": r"\d+", "a decimal": r"\d+\.\d+", "a time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"}


async def hooked(axl, command, *names):
    configure(axl, "".join(f'[[hooks]]\non = "{on}"\ncommand = {json.dumps(command)}\n' for on in names))
    await trust(axl)


async def test_what_a_hook_is_given_and_what_its_answer_does(axl):
    await hooked(axl, "cat >> given", "before_tool", "after_tool", "child_end", "tree_end")
    write = call("write", path="a.txt", content="one\n")
    children = [spawn("scout", check="true"), spawn("broken")]
    axl.script(
        {
            "root": [write, {"calls": children}, {"after": ["scout", "broken"], "text": "Done."}],
            "scout": [call("read", path="a.txt"), "Found."],
            "broken": [{"fail": "No."}],
        }
    )
    root, file = await turn(axl, DELEGATING), axl.project / "given"
    eventually(lambda: file.read_text().count('_end"') == 3)
    given, facts = list(map(json.loads, file.read_text().splitlines())), set()
    for each in given:
        facts.update(of_value(f"{each['event']} $", each, ["arguments"]))
        facts.add(f"{each['event']} $.format: is {each['format']}")
        if "tool" in each:
            facts.add(f"{each['event']} $.risk of {each['tool']}: is {each['risk']}")
    # So all that a result may hold is pinned with the wire.
    told = [each["result"] for each in given if each["session"] == root.id and "result" in each]
    assert told[0] == results(axl, root.id)[0]
    assert told[-1] == events(axl, root.id, "run_finished")[0]["result"]

    for on in ("before_tool", "after_tool"):
        await hooked(axl, """echo '{"decision": "block"}'; echo aside >&2; exit $(cat status)""", on)
        for status in (0, 1, 2):
            axl.write({"status": str(status)})
            answer = await direct(axl, "write", {"path": f"{on}{status}", "content": ""})
            effects = {
                "the call runs": (axl.project / f"{on}{status}").exists(),
                "the result is an error": answer.error,
                "the model gets its stdout": "decision" in answer.text,
                "the model gets its stderr": "aside" in answer.text,
            }
            facts.update(f"{on} exits {status}, {what}: {json.dumps(so)}" for what, so in effects.items())
    pin("hooks", facts)


async def test_what_the_hooks_of_a_sessions_life_are_given_and_what_their_answers_do(axl):
    names = ("session_start", "prompt", "approval", "stop", "before_compact")
    await hooked(axl, "cat >> given", *names)
    axl.script({"root": [call("write", path="a.txt", content=""), "Done. " * 200]})
    root = await start(axl, YES.model_copy(update={"approval": "ask", "attended": True}))
    file = axl.project / "given"
    eventually(lambda: file.exists() and '"approval"' in file.read_text())
    async with axl.connect() as client:
        await client.approve(events(axl, root, "approval_requested")[0]["approval"]["id"])
        await client.wait(root)
        await client.compact(root)
    eventually(lambda: '"before_compact"' in file.read_text())
    facts = set()
    for each in map(json.loads, file.read_text().splitlines()):
        if "approval" in each:
            # The guide promises no more of the request than this.
            each["approval"] = {
                key: each["approval"][key] for key in ("id", "tool", "arguments", "detail", "why")
            }
        facts.update(of_value(f"{each['event']} $", each, ["arguments"]))
        fixed = each.keys() & {"format", "source", "trigger"}
        facts.update(f"{each['event']} $.{key}: is {each[key]}" for key in fixed)

    axl.script({"root": ["Done."]})
    for on in ("session_start", "prompt", "stop"):
        for status in (0, 1):
            await hooked(axl, f"echo Marmalade; exit {status}", on)
            root = await turn(axl)
            told = [each["message"]["text"] for each in events(axl, root.id, "message_queued")]
            effects = {
                "the run": root.result.status,
                "the model's replies": ("none", "one", "several")[
                    min(len(events(axl, root.id, "model_replied")), 2)
                ],
                "its output becomes a message": json.dumps(
                    any("Marmalade" in text.splitlines()[-1] for text in told)
                ),
            }
            facts.update(f"{on} exits {status}, {what}: {so}" for what, so in effects.items())
    pin("session-hooks", facts)


def of_element(element, above=""):
    """A property is told apart by its name, and what a person reads is only said to be there."""
    name = f"[{element.get('name')}]" if element.tag == "property" else ""
    subject = f"{above}/{element.tag}{name}"
    yield f"{subject}: has {'text' if (element.text or '').strip() else 'no text'}"
    for key, value in element.attrib.items():
        form = next((form for form, pattern in FORMS.items() if re.fullmatch(pattern, value)), "text")
        yield f"{subject}/@{key}: {'text' if name == '[session]' else form}"
    for child in element:
        yield from of_element(child, subject)


async def test_the_shape_of_a_junit_report(axl):
    stop = call("subagent_stop", child="spare")
    axl.script(
        {
            "root": [
                {"calls": [spawn("lead"), spawn("spare")]},
                {"until_file": "go", "calls": [stop]},
                "Done.",
            ],
            "lead": [spawn("scout"), {"after": ["scout"], "text": "Led."}],
            "scout": [{"fail": "No."}],
            "spare": [{"until_file": "never"}],
        }
    )
    root, now = await start(axl, DELEGATING), datetime.now(UTC)
    reports = {"that cannot start": junit(None, "No model.", now)}
    eventually(lambda: events(axl, root, "result_received"))
    async with axl.connect() as client:
        async with client.subscribe(root) as watch:
            reports["at work"] = junit(watch.projection, "Time is up.", datetime.now(UTC))
        (axl.folder / "go").touch()
        await settled(axl, root)
        async with client.subscribe(root) as watch:
            reports["that completed"] = junit(watch.projection, None, datetime.now(UTC))
    facts = set()
    for when, data in reports.items():
        report = ElementTree.fromstring(data)
        facts.update(of_element(report))
        for case in report.iter("testcase"):
            verdict = " ".join(f"{each.tag} {each.get('type')}" for each in case if each.get("type"))
            facts.add(
                f"a tree {when}, case {case.get('classname')}.{case.get('name')}: {verdict or 'passes'}"
            )
    pin("junit", facts)
