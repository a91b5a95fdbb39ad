"""A small ACP agent that follows a script: `python acp_agent.py SCRIPT.json`.

The script is {"turns": [[step, …], …], "loads"?: bool}. Turns count on across restarts, and every prompt is
added to `prompts.jsonl` in ~/state.
"""

import asyncio
import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pydantic

# Most of the SDK's import is building validators, few of which one run needs.
gc.disable()
pydantic.BaseModel.model_config["defer_build"] = True

import acp  # noqa: E402
from acp import schema  # noqa: E402

SCRIPT = json.loads(Path(sys.argv[1]).read_text())
PROMPTS = Path.home() / "state" / "prompts.jsonl"


class Agent:
    loaded = False

    def on_connect(self, conn):
        self.client = conn

    async def initialize(self, protocol_version, **_):
        can = schema.AgentCapabilities(load_session=SCRIPT.get("loads", False))
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=can)

    async def new_session(self, cwd, **_):
        if SCRIPT.get("needs_login"):
            raise acp.RequestError.auth_required()
        return schema.NewSessionResponse(session_id="only")

    async def load_session(self, cwd, session_id, **_):
        self.loaded = session_id
        await self.tell(schema.AgentMessageChunk(content=schema.TextContentBlock(text="REPLAYED")))

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def tell(self, update):
        await self.client.session_update(session_id="only", update=update)

    async def prompt(self, session_id, prompt, **_):
        self.cancelled = asyncio.Event()
        PROMPTS.parent.mkdir(exist_ok=True)
        with PROMPTS.open("a") as file:
            print(json.dumps({"text": prompt[0].text, "loaded": self.loaded}), file=file)
        turns = SCRIPT["turns"]
        for step in turns[min(len(PROMPTS.read_text().splitlines()), len(turns)) - 1]:
            if stop := await self.take(step):
                return schema.PromptResponse(stop_reason=stop)
        usage = schema.Usage(total_tokens=30, input_tokens=20, output_tokens=10)
        return schema.PromptResponse(stop_reason="end_turn", usage=usage)

    async def take(self, step):
        match step:
            case {"say": text}:
                await self.tell(schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)))
            case {"cost": usd}:
                await self.tell(schema.UsageUpdate(used=1, size=9, cost={"amount": usd, "currency": "USD"}))
            case {"think": text}:
                await self.tell(schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)))
            case {"plan": steps}:
                await self.tell(
                    schema.AgentPlanUpdate(
                        entries=[
                            schema.PlanEntry(content=text, priority="medium", status="completed")
                            for text in steps
                        ]
                    )
                )
            case {"begin": title}:
                await self.tell(schema.ToolCallStart(tool_call_id=title, title=title, status="in_progress"))
            case {"run": command}:
                await self.tell(
                    schema.ToolCallStart(tool_call_id="same", title="shell", kind="execute", status="pending")
                )
                await self.tell(schema.ToolCallProgress(tool_call_id="same", raw_input={"command": command}))
                ok, output = await self.allowed(step), ""
                if ok:
                    done = await asyncio.to_thread(
                        subprocess.run, command, shell=True, capture_output=True, text=True
                    )
                    ok, output = done.returncode == 0, done.stdout + done.stderr
                await self.finish(
                    ok, schema.ContentToolCallContent(content=schema.TextContentBlock(text=output))
                )
            case {"write": name, "text": text}:
                diff = schema.FileEditToolCallContent(path=os.path.abspath(name), new_text=text)
                await self.tell(
                    schema.ToolCallStart(tool_call_id="same", title=name, kind="edit", content=[diff])
                )
                if ok := await self.allowed(step):
                    Path(name).write_text(text)
                await self.finish(ok, diff)
            case {"hang": _}:
                await self.cancelled.wait()
                return "cancelled"
            case {"die": words}:
                print(words, file=sys.stderr, flush=True)
                os._exit(7)
            case {"stop": reason}:
                return reason
        return None

    async def allowed(self, step):
        if not step.get("ask"):
            return True
        kinds = ("allow_always", "allow_once", "reject_once")
        response = await self.client.request_permission(
            session_id="only",
            tool_call=schema.ToolCallUpdate(tool_call_id="same"),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        return getattr(response.outcome, "option_id", None) == "allow_once"

    async def finish(self, ok, content):
        await self.tell(
            schema.ToolCallProgress(
                tool_call_id="same", status="completed" if ok else "failed", content=[content]
            )
        )


print("A banner, which is not JSON.", flush=True)
asyncio.run(acp.run_agent(Agent()))
