"""One prompt to an ACP agent: its updates become the session's ordinary events and progress."""

import json
import math
import secrets
from dataclasses import dataclass, field
from typing import Literal

import anyio
import anyio.to_thread
from acp import schema
from anyio.abc import TaskGroup

from ....agents.loop import RunEnded
from ....agents.tools.results import DIFF_CHARACTERS, RESULT_CHARACTERS
from ....agents.tools.tool import ToolEnv
from ....protocol import events as ev
from ....protocol.content import Message, Part, PlanStep, Reasoning, Text, ToolCall, ToolResult, Usage
from ....protocol.requests import MESSAGE_CHARACTERS
from ....protocol.tasks import background
from ...core.session import Session
from .calls import AgentCall, Announcement
from .link import AgentLink, Permission
from .permissions import why_not

_ARGUMENT_CHARACTERS = 4000


@dataclass
class Turn:
    link: AgentLink
    session: Session
    env: ToolEnv
    max_steps: int
    _calls: dict[str, AgentCall] = field(default_factory=dict[str, AgentCall])
    _characters: int = 0
    _window: int | None = None
    _cost: float | None = None
    _steered: bool = False

    async def take(self, text: str) -> None:
        self.session.draft.activity("thinking")
        try:
            async with background() as tasks:
                tasks.start_soon(self.link.prompt, text)
                while not isinstance(news := await self._next(), schema.PromptResponse):
                    await self._see(news, tasks)
        except BaseException:
            if cost := self.link.spent(self._cost):
                model = self.session.spec.model_name or ""
                await self.session.commit(ev.RequestLost(model=model, usage=Usage(cost_usd=cost)))
            raise
        await self._conclude(news)

    async def _next(self) -> object:
        state, seconds = self.session.state, self.env.settings.stall_seconds
        while True:
            # A call may be silent for as long as it runs, and so may a person.
            busy = bool(state.open_calls or state.approvals)
            with anyio.move_on_after(seconds):
                return await self.link.receive()
            if not busy:
                raise RunEnded("provider", f"The agent sent nothing for {seconds:g} s (`stall_seconds`).")

    async def _see(self, news: object, tasks: TaskGroup) -> None:
        draft = self.session.draft
        match news:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                draft.text(self._counted(text))
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                draft.reasoning(self._counted(text))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                await self._follow(news)
            case Permission():
                tasks.start_soon(self._decide, await self._follow(news.call, asked=True), news)
            case schema.AgentPlanUpdate():
                await self.env.context.set_plan([self._step(entry) for entry in news.entries[:100]])
            case schema.UsageUpdate():
                self._window = news.size or None
                if news.cost and news.cost.currency == "USD" and math.isfinite(news.cost.amount):
                    self._cost = news.cost.amount
            case _:
                pass

    async def _follow(self, news: Announcement, *, asked: bool = False) -> AgentCall:
        call, state = self._calls.get(news.tool_call_id), self.session.state
        if call is None or (call.finished and not isinstance(news, schema.ToolCallProgress)):
            call = self._calls[news.tool_call_id] = AgentCall(f"acp_{secrets.token_hex(6)}")
        call.update(news)
        if not call.recorded and (asked or call.known):
            if state.steps >= self.max_steps:
                raise RunEnded("max_steps", f"The run took {self.max_steps} steps, which is `max_steps`.")
            name, arguments = call.as_tool(str(self.env.folder))
            shown = {key: self.env.fit(value, _ARGUMENT_CHARACTERS) for key, value in arguments.items()}
            part = ToolCall(id=call.id, name=name, arguments=json.dumps(shown, ensure_ascii=False))
            call.recorded = True
            await self.session.commit(self._reply(part), ev.ToolStarted(call=call.id))
        if call.status in ("completed", "failed") and not call.finished:
            await self._finish(call)
            if state.has_mail and not state.open_calls and not self._steered:
                # ACP has no word for a message in mid-turn, so the turn ends here, between two calls.
                self._steered = True
                await self.link.cancel()
        elif call.output and not call.finished:
            self.session.draft.output(self.env.fit(call.output[-8000:], 8000)[-2000:])
        return call

    async def _finish(self, call: AgentCall) -> None:
        def result() -> ToolResult:
            failed = call.status != "completed"
            diff = "" if failed else call.diff(str(self.env.folder))
            text = f"Refused. {call.refusal}" if call.refusal and failed else call.output
            return ToolResult(
                text=self.env.fit(text or ("It did not complete." if failed else "Done."), RESULT_CHARACTERS),
                error=failed,
                diff=self.env.fit(diff, DIFF_CHARACTERS) or None,
            )

        call.finished = True
        await self.session.commit(
            ev.ToolFinished(call=call.id, result=await anyio.to_thread.run_sync(result))
        )
        call.given, call.edits, call.output = {}, (), ""
        self.session.draft.output("")

    async def _decide(self, call: AgentCall, permission: Permission) -> None:
        if self._steered:
            return permission.settle(None)
        call.refusal = await why_not(call, self.env)
        if call.refusal and call.refusal.startswith("The user denied this: "):
            await self._pass_on(call)
        return permission.settle(call.refusal is None)

    async def _pass_on(self, call: AgentCall) -> None:
        """ACP's refusal carries no reason, so a person's reason follows as a message."""
        text = f"About `{self.env.fit(call.title, 200)}`. {call.refusal}"
        await self.session.commit(ev.MessageQueued(message=Message(id=call.id, sender="axl", text=text)))

    async def _conclude(self, response: schema.PromptResponse) -> None:
        session = self.session
        await session.commit(
            *(ev.ApprovalResolved(approval=key, outcome="withdrawn") for key in session.state.approvals)
        )
        for call in self._calls.values():
            if call.recorded and not call.finished:
                await self._finish(call)
        used = response.usage
        cached = (used.cached_read_tokens or 0) + (used.cached_write_tokens or 0) if used else 0
        usage = Usage(
            input_tokens=used.input_tokens + cached if used else 0,
            output_tokens=used.output_tokens if used else 0,
            cost_usd=self.link.spent(self._cost),
        )
        ends: dict[str, Literal["done", "length", "filtered"]] = {
            "end_turn": "done",
            "max_tokens": "length",
            "refusal": "filtered",
        }
        end = ends.get(response.stop_reason, "interrupted")
        await session.commit(self._reply().model_copy(update={"usage": usage, "end": end}))
        if response.stop_reason == "max_turn_requests":
            raise RunEnded("max_steps", "The agent reached its own limit of steps.")
        if response.stop_reason == "cancelled" and not self._steered:
            refused = [call.refusal for call in self._calls.values() if call.refusal]
            if not session.state.has_mail:
                raise RunEnded("cut_off", " ".join(["The agent cancelled its own turn.", *refused[-1:]]))

    def _reply(self, *calls: ToolCall) -> ev.ModelReplied:
        draft, redact = self.session.draft, self.env.redact
        thought, said = redact("".join(draft.thoughts)), redact("".join(draft.texts))
        parts: list[Part] = [*[Reasoning(text=thought)] * bool(thought), *[Text(text=said)] * bool(said)]
        self._characters = 0
        return ev.ModelReplied(
            model=self.session.spec.model_name or "", parts=(*parts, *calls), context_tokens=self._window
        )

    def _counted(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > MESSAGE_CHARACTERS:
            raise RunEnded("cut_off", f"The agent's reply passed {MESSAGE_CHARACTERS:,} characters.")
        return self.env.clean(text)

    def _step(self, entry: schema.PlanEntry) -> PlanStep:
        status = "done" if entry.status == "completed" else entry.status
        return PlanStep(text=self.env.fit(entry.content, 1000), status=status)
