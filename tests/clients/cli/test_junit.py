import signal
from xml.etree import ElementTree

from support.daemon import eventually, spawn

HOSTILE = ']]> </testcase> <a b="&x;"> \x00\x08\x1b[31m\x7f \ufffe\uffff \ud800 é 🙂'
RUN = ("run", "--subagent-panes", "headless", "--junit", "out/report.xml")


def verdicts(axl):
    """Each case's element and type. The suite's counts must agree with them."""
    suite = ElementTree.parse(axl.project / "out/report.xml").find("testsuite")
    found = {
        case.get("name"): next(((each.tag, each.get("type")) for each in case if each.get("type")), None)
        for case in suite
    }
    tags = [verdict[0] for verdict in found.values() if verdict]
    counts = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [len(found), *map(tags.count, ("failure", "error", "skipped"))]
    return found


def test_each_agent_is_a_case_whatever_its_model_writes(axl):
    stop = {"tool": "subagent_stop", "arguments": {"child": "spare"}}
    axl.script(
        {
            "root": [{"calls": [spawn("lead"), spawn("spare")]}, {"calls": [stop]}, HOSTILE * 5000],
            "lead": [spawn("scout"), {"text": HOSTILE, "after": ["scout"]}],
            "scout": [{"fail": HOSTILE}],
            "spare": [{"until_file": "never"}],
        }
    )
    axl.cli(*RUN, "Mind \x07 <this> \uffff")
    assert verdicts(axl) == {
        "root": None,
        "lead": None,
        "lead/scout": ("failure", "provider"),
        "spare": ("skipped", "interrupted"),
    }
    report = ElementTree.parse(axl.project / "out/report.xml")
    assert ']]> </testcase> <a b="&x;">' in report.find(".//failure").get("message")
    assert "é 🙂" in report.find(".//testcase[@name='lead']/system-out").text
    assert len(report.find(".//system-out").text) < 70_000
    assert report.find(".//property[@name='model']").get("value").startswith("scripted model")


def test_the_report_is_written_however_the_command_ends(axl):
    assert "cannot write" in axl.cli("run", "Go", "--junit", ".", status=2).stderr
    axl.cli(*RUN, "Go", "--model", "script:missing.json", status=2)
    assert verdicts(axl) == {"root": ("error", "not_started")}
    assert "missing.json" in (axl.project / "out/report.xml").read_text()

    axl.script({"root": [spawn("a"), "Waiting"], "a": [{"until_file": "never"}]})

    def ended_by(number):
        with axl.popen(*RUN, "Go", "--events") as process:
            eventually(lambda: '"run_waiting"' in process.stdout.readline())
            process.send_signal(number)
            process.communicate()
        return process.returncode, verdicts(axl)

    assert ended_by(signal.SIGINT) == (130, dict.fromkeys(["root", "a"], ("error", "interrupted")))
    unfinished = dict.fromkeys(["root", "a"], ("error", "unfinished"))
    assert ended_by(signal.SIGTERM) == (-signal.SIGTERM, unfinished)

    session = ElementTree.parse(axl.project / "out/report.xml").find(".//property").get("value")
    (axl.project / "out/report.xml").unlink()
    axl.cli("wait", session, "--timeout", 0, "--junit", "out/report.xml", status=124)
    assert verdicts(axl) == unfinished
    axl.close()
