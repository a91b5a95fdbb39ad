"""Whether an action runs, waits for a person, or is refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..protocol.content import Approval
from ..protocol.rules import RuleList
from ..protocol.settings import Settings
from ..protocol.spec import Access, Mode
from .commands import allowed_by_rules, denying_rule
from .paths import DENIED, PathRules

if TYPE_CHECKING:
    from .rules import Ruling

_EDITS = "It changes files in the workspace."


@dataclass(frozen=True)
class Allow:
    warning: str | None = None


@dataclass(frozen=True)
class Ask:
    why: str


@dataclass(frozen=True)
class Refuse:
    why: str


Verdict = Allow | Ask | Refuse


@dataclass(frozen=True)
class ApprovalTerms:
    access: Access
    mode: Mode
    settings: Settings
    granted: Sequence[Approval] = ()
    """What a person allowed for the whole tree."""
    rules: Sequence[RuleList] = ()
    """Those of other tools' settings."""
    role_rules: RuleList | None = None

    @property
    def wants_sandbox(self) -> bool:
        return self.access != "full" and self.settings.sandbox != "off"


def judge_with(
    ruling: "Ruling | None", tool: str, terms: ApprovalTerms, judge: Callable[[ApprovalTerms], Verdict]
) -> Verdict:
    """Join what a permission rule or a hook says of a call to Axl's own verdict, which `judge` gives.

    An `allow` counts as `--yes` for this call, so it never lets a call leave the sandbox or the workspace.
    """
    if ruling is None:
        return judge(terms)
    if ruling.effect == "deny":
        return Refuse(f"{ruling.why} Do not try to work around it.")
    if ruling.effect == "allow":
        return judge(replace(terms, mode=terms.mode.model_copy(update={"approval": "yes"})))
    verdict = judge(terms)
    answered = tool in terms.mode.allow or (ruling.yields and terms.mode.approval == "yes")
    if answered or isinstance(verdict, Refuse):
        return verdict
    if isinstance(verdict, Ask):
        return Ask(f"{ruling.why} {verdict.why}")
    return _ask_once(ruling.why, terms, "with --yes" if ruling.yields else f"with --allow {tool}")


def judge_read(paths: Sequence[Path], rules: PathRules) -> Verdict:
    for path in paths:
        if rules.denied.covers(path):
            return Refuse(f"{path} {DENIED}")
        if rules.right(path) == "hidden":
            return Refuse(
                f"{path} is hidden from this session: such places hold credentials or Axl's own state."
            )
    return Allow()


def judge_write(paths: Sequence[Path], rules: PathRules, workspace: Path, terms: ApprovalTerms) -> Verdict:
    if isinstance(hidden := judge_read(paths, rules), Refuse):
        return hidden
    if terms.access == "read":
        if paths and all(rules.right(path) == "write" for path in paths):
            return Allow()
        return Refuse("This session has read access, so it cannot change files. Describe the change instead.")
    for path in paths:
        if terms.access == "full":
            if terms.mode.approval != "yes" and not path.is_relative_to(workspace):
                return _ask_once(f"{path} is outside the workspace.", terms, "with --yes")
        elif rules.protects(path):
            return _ask_once(f"{path} is protected: it can decide what git or Axl runs.", terms)
        elif rules.right(path) != "write":
            return _ask_once(f"{path} is outside the workspace.", terms, "with --access full and --yes")
    return _ask_once(_EDITS, terms, "with --yes") if terms.mode.approval == "ask" else Allow()


def judge_command(
    command: str,
    terms: ApprovalTerms,
    *,
    no_sandbox: str | None,
    escalate: str | None = None,
    by_person: bool = False,
) -> Verdict:
    """Judge a command by the rules, the access and the mode. `no_sandbox`: why none can start, if so."""
    if not by_person and (rule := denying_rule(command, terms.settings.deny_commands)):
        return Refuse(
            f"The rule {rule!r} in deny_commands forbids this command. Do not try to work around it."
        )
    if escalate:
        if terms.access == "read":
            return Refuse("A session with read access cannot use escalate. Run the command without it.")
        return _ask(f"It would run outside the sandbox: {escalate}", terms)
    missing = no_sandbox if terms.wants_sandbox else None
    if missing and terms.settings.sandbox == "required":
        return Refuse(f"The sandbox is required, but none can start: {missing}. See `axl doctor`.")
    sandboxed = terms.wants_sandbox and not missing
    granted = any(
        each.tool == "bash" and each.detail == command and not each.arguments.get("escalate")
        for each in terms.granted
    )
    if by_person or (granted and (sandboxed or terms.access != "read")):
        return Allow()
    if terms.access == "read" and not sandboxed:
        return _ask(
            "With no sandbox, nothing would keep this read-only session's command from writing.", terms
        )
    if (
        terms.mode.approval == "yes"
        or (sandboxed and terms.mode.approval == "sandboxed")
        or allowed_by_rules(command, terms.settings.allow_commands)
    ):
        return Allow(missing and f"No sandbox can start ({missing}), so commands run without one.")
    if missing:
        return _ask(f"No sandbox can start ({missing}), so it would run without one.", terms, "with --yes")
    return _ask(f"It runs a command {'in the' if sandboxed else 'with no'} sandbox.", terms, "with --yes")


def judge_operation(tool: str, risk: str, terms: ApprovalTerms) -> Verdict:
    """Judge a destructive or billing operation, which only a person or `--allow` permits."""
    if terms.access == "read":
        return Refuse(f"This session has read access, so it cannot do a {risk} operation.")
    if tool in terms.mode.allow:
        return Allow()
    return _ask_once(f"It is a {risk} operation of {tool}.", terms, f"with --allow {tool}")


def judge_outside_write(tool: str, terms: ApprovalTerms) -> Verdict:
    """Judge a server's or API's write. No sandbox or undo covers it, so it asks even where edits do not."""
    if terms.access == "read":
        return Refuse(f"This session has read access, and {tool} is not marked as read-only.")
    if terms.mode.approval == "yes" or tool in terms.mode.allow:
        return Allow()
    return _ask_once(f"{tool} can change things outside the workspace.", terms, "with --yes")


def _ask_once(why: str, terms: ApprovalTerms, flags: str | None = None) -> Verdict:
    """Ask, unless a person has allowed a request with the same reason for the whole tree."""
    return Allow() if any(each.why == why for each in terms.granted) else _ask(why, terms, flags)


def _ask(why: str, terms: ApprovalTerms, flags: str | None = None) -> Verdict:
    if terms.mode.attended:
        return Ask(why)
    way_out = f"The user can run again {flags}." if flags else "Only a person can allow it; --yes does not."
    # A reason to escalate is the model's own text, and may lack its full stop.
    return Refuse(f"This needs approval, and nobody is there to give it. {why.removesuffix('.')}. {way_out}")
