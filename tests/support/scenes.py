"""Trees made from events on a fixed clock, for drawing without a daemon."""

import json
from datetime import UTC, datetime, timedelta

from axl.protocol import events as ev
from axl.protocol.base import encode
from axl.protocol.content import (
    Approval,
    Message,
    PlanStep,
    Reasoning,
    Result,
    ResultKey,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from axl.protocol.spec import Budget, Limits, Mode, ModelChoice, SessionSpec
from axl.protocol.wire import Progress, Update
from axl.sdk import Projection

START = datetime(2030, 1, 1, tzinfo=UTC)

PATCH = """\
--- a/shop/cart.py
+++ b/shop/cart.py
@@ -11,3 +11,4 @@
 def total(items):
-    return sum(item.price for item in items)
+    cents = sum(item.cents * item.count for item in items)
+    return cents / 100
\x20
"""

ANSWER = """\
## The total ignored quantities

`total` added each **price** once. It now counts in cents:

```python
def total(items):  # no float drift
    return sum(item.cents * item.count for item in items) / 100
```

| Case | Before | After |
|---|---|---|
| 2 × 1.10 | 1.10 | 2.20 |

- All 14 tests pass.
"""


class Story:
    """A session's id is its name."""

    def __init__(self):
        self.projection = Projection()
        self.now = START
        self.serial = 0
        self.add("root", ev.SessionCreated(spec=self._spec("root", None)))

    def _spec(self, name, parent):
        depth = self.projection.sessions[parent].state.spec.depth + 1 if parent else 0
        model = ModelChoice(name="script:shop.json")
        return SessionSpec(
            id=name, name=name, root="root", parent=parent, depth=depth, cwd="/home/me/shop", model=model
        )

    def add(self, session, event, seconds=0):
        self.now += timedelta(seconds=seconds)
        self.serial += 1
        stamped = event.model_copy(
            update={"id": f"e{self.serial}", "seq": self.serial, "session": session, "at": self.now}
        )
        self.projection.apply(Update(subscription="", number=0, events=(stamped,)))
        return stamped.id

    def stream(self, session, **progress):
        self.projection.apply(
            Update(subscription="", number=0, progress=(Progress(session=session, **progress),))
        )

    def queue(self, session, text, sender="person"):
        message = Message(id=f"m{self.serial}", sender=sender, text=text)
        self.add(session, ev.MessageQueued(message=message))
        return message.id

    def ask(self, text, *, plan=False):
        self.prompt = self.add(
            "root", ev.PromptOpened(mode=Mode(plan=plan), limits=Limits(budget=Budget(usd=2)))
        )
        self._begin("root", text, "person")

    def _begin(self, session, text, sender):
        message = self.queue(session, text, sender)
        self.add(
            session, ev.RunStarted(run=self.projection.sessions[session].state.run + 1, prompt=self.prompt)
        )
        self.add(session, ev.HandedOver(messages=(message,)))

    def reply(self, session, *parts):
        parts = tuple(Text(text=part) if isinstance(part, str) else part for part in parts)
        usage = Usage(input_tokens=9000, output_tokens=400, cost_usd=0.021)
        self.add(session, ev.ModelReplied(model="script", parts=parts, usage=usage, context_tokens=64_000), 2)

    def call(self, session, tool, result=None, **arguments):
        call = ToolCall(id=f"c{self.serial}", name=tool, arguments=json.dumps(arguments))
        self.reply(session, call)
        self.add(session, ev.ToolStarted(call=call.id))
        if result is not None:
            result = ToolResult(text=result) if isinstance(result, str) else result
            self.add(session, ev.ToolFinished(call=call.id, result=result), 1)

    def spawn(self, parent, name, task):
        self.call(parent, "subagent", "Started.", name=name, task=task)
        self.add(parent, ev.ChildSpawned(spec=self._spec(name, parent), task=task, prompt=self.prompt))
        self.add(name, ev.SessionCreated(spec=self._spec(name, parent)))
        self._begin(name, task, "parent")

    def finish(self, session, text, **more):
        state = self.projection.sessions[session].state
        result = Result(**{"run": state.run, "status": "completed", "text": text} | more)
        if text:
            self.reply(session, text)
        self.add(session, ev.RunFinished(result=result))
        if parent := state.spec.parent:
            self.add(parent, ev.ResultReceived(child=session, name=session, result=result))
            self.add(parent, ev.HandedOver(results=(ResultKey(child=session, run=result.run),)))

    def request(self, session, tool, detail, **more):
        more = {"name": session, "arguments": {}} | more
        approval = Approval(id=f"a{self.serial}", session=session, tool=tool, detail=detail, **more)
        self.add(session, ev.ApprovalRequested(approval=approval))


def conversation():
    story = Story()
    story.ask("The cart's total is wrong when I buy two of something. Fix it.")
    story.reply("root", Reasoning(text="Quantities are probably ignored.\nRead the cart first."))
    story.call("root", "read", "line\n" * 42, path="shop/cart.py")
    story.call("root", "edit", ToolResult(text="Edited.", diff=PATCH), path="shop/cart.py")
    story.call(
        "root",
        "bash",
        "collected 14 items\n\n" + "test_cart.py ..\n" * 7 + "14 passed in 0.31s",
        command="pytest -q",
    )
    story.finish("root", ANSWER)
    return story


def team(*, blocked=False):
    story = Story()
    story.ask("Review the shop before the release.")
    steps = (
        ("Split up the review", "done"),
        ("Collect the findings", "in_progress"),
        ("Write the report", "pending"),
    )
    story.add(
        "root", ev.PlanUpdated(steps=tuple(PlanStep(text=text, status=status) for text, status in steps))
    )
    story.spawn("root", "lead", "Coordinate the review.")
    story.spawn("root", "docs", "Check the README against the code.")
    story.spawn("lead", "cart", "Fix the rounding in the cart, and prove it with the tests.")
    story.spawn("lead", "payments", "Review the payment flow.")
    story.spawn("payments", "refunds", "Review refunds.")
    story.finish("docs", "The README matches the code, but for **one** flag: `--tax` is gone.")
    story.finish("refunds", "", status="failed", reason="budget", error="Its budget of $0.05 is spent.")
    story.add("root", ev.RunWaiting())
    story.add("lead", ev.RunWaiting())
    story.call("cart", "edit", ToolResult(text="Edited.", diff=PATCH), path="shop/cart.py")
    story.add("cart", ev.FilesChanged(workspace="/", paths=("shop/cart.py",), before="a", after="b"))
    story.call("cart", "bash", command="pytest -q")
    story.stream("cart", output="collected 14 items\ntest_cart.py .....")
    story.stream("payments", text="The card is charged **before** the stock is")
    if blocked:
        story.request(
            "payments", "bash", "pip install stripe-mock", why="It needs the network, outside the sandbox."
        )
    return story


def long_story(events):
    story = Story()
    while story.serial < events:
        story.ask(f"Question {story.serial}")
        story.call("root", "read", "line\n" * 42, path="shop/cart.py")
        story.call("root", "edit", ToolResult(text="Edited.", diff=PATCH), path="shop/cart.py")
        story.finish("root", ANSWER)
    return story


def lengthen(axl, root, events):
    """Add a long story to a stored session, while no daemon runs. Nothing in it is compacted."""
    story, last = long_story(events), axl.log(root)[-1]
    story.ask("And now?")
    story.finish("root", "The very end.")
    with (axl.home.sessions / f"{root}.jsonl").open("ab") as log:
        prior = last["id"]
        for seq, event in enumerate(story.projection.events[1:], last["seq"] + 1):
            envelope = {"id": f"{seq}-story", "session": root, "seq": seq, "prior": prior}
            log.write(encode(event.model_copy(update=envelope)) + b"\n")
            prior = envelope["id"]
