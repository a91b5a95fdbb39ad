from pathlib import Path

import pytest

from axl.policies.approval import Allow, ApprovalTerms, Ask, Refuse, judge_command
from axl.policies.paths import PathRules
from axl.policies.sandbox import seatbelt_arguments
from axl.protocol.settings import Settings
from axl.protocol.spec import Mode


@pytest.mark.parametrize(
    ("access", "approval", "settings", "starts", "expected"),
    [
        ("write", "ask", {}, True, Ask),
        ("write", "ask", {"allow_commands": "make"}, True, Allow),
        ("write", "sandboxed", {}, True, Allow),
        ("write", "sandboxed", {}, False, Ask),
        ("write", "sandboxed", {"sandbox": "off"}, True, Ask),
        ("write", "yes", {}, False, Allow),
        ("write", "yes", {"sandbox": "required"}, False, Refuse),
        ("write", "yes", {"deny_commands": "make", "allow_commands": "make"}, True, Refuse),
        ("read", "sandboxed", {}, True, Allow),
        ("read", "yes", {"allow_commands": "make"}, False, Ask),
        ("read", "yes", {"sandbox": "off"}, True, Ask),
        ("full", "sandboxed", {}, True, Ask),
        ("full", "yes", {}, True, Allow),
    ],
)
@pytest.mark.parametrize("attended", [True, False])
def test_a_commands_verdict(access, approval, settings, starts, expected, attended):
    terms = ApprovalTerms(access, Mode(approval=approval, attended=attended), Settings(**settings))
    verdict = judge_command("make", terms, no_sandbox=None if starts else "not installed")
    assert type(verdict) is (Refuse if expected is Ask and not attended else expected)


def test_no_rule_or_flag_approves_an_escalation():
    terms = ApprovalTerms("write", Mode(approval="yes"), Settings(allow_commands="make"))
    assert isinstance(judge_command("make", terms, no_sandbox=None, escalate="to install"), Ask)
    alone = ApprovalTerms("write", Mode(approval="yes", attended=False), Settings())
    assert "to install. Only a person" in str(
        judge_command("make", alone, no_sandbox=None, escalate="to install")
    )


def test_the_seatbelt_profile_takes_paths_as_data_and_the_deepest_last():
    odd = Path('/a") (allow default')
    rules = PathRules({odd / ".axl": "read", odd: "write"})
    *parameters, profile = seatbelt_arguments(rules, temp=Path("/t"), network=False)
    assert f"P0={odd}" in parameters
    assert "allow default" not in profile
    assert '"*:*"' not in profile
    assert "SecurityServer" not in profile
    assert "SecurityServer" in seatbelt_arguments(rules, temp=Path("/t"), network=True)[-1]
    allowed = profile.index('(allow file-write* (subpath (param "P0")))')
    assert allowed < profile.index('(deny file-write* (subpath (param "P1")))')
