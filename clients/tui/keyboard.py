"""Where each key goes: to a dialog, the completions, a card, an action or the prompt, in that order."""

import re
from functools import partial

import anyio
import anyio.to_thread

from .cards import Cards, answer
from .commands import messages, sessions, subagents, table
from .completion import Completion
from .dialogs import Choice, Finder, Picker, Press
from .overview import Overview
from .seat import Seat
from .suspension import suspend

_COMMAND = re.compile(r"/([\w:-]+(?:\.[\w:-]+)*)(?:\s+(.*))?", re.DOTALL)
_EVERYWHERE = frozenset({"next", "previous", "root", "close", "zoom", "attention", "redraw", "suspend"})


class Keyboard:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self.cards, self.completion = Cards(seat), Completion(seat)
        self._recalled: tuple[int, str] | None = None
        """How far back in the history the prompt is, and the draft that was there before."""

    async def press(self, press: Press) -> None:
        seat = self._seat
        seat.cockpit.last_key = anyio.current_time()
        if seat.remark and (seat.remark.level == "info" or press.key in ("enter", "escape")):
            seat.remark = None
        if press.key in ("enter", "escape") and not (seat.pane or seat.dialog):
            seat.cockpit.warnings.clear()
        if press.action not in ("interrupt", "cancel") and press.key != "ctrl+d":
            seat.disarm()
        if (dialog := seat.dialog) and press.action not in _EVERYWHERE:
            if press.key in ("escape", "ctrl+c"):
                dialog.close()
            else:
                dialog.press(press)
            self.cards.hold()
        elif not (self.completion.press(press) or self.cards.press(press)):
            if press.action:
                self._act(press.action)
            else:
                await self._edit(press)
        self.completion.refresh(quiet=press.key in ("up", "down"))

    def wheel(self, rows: int) -> None:
        dialog = self._seat.dialog
        if dialog and not isinstance(dialog, Finder):
            dialog.press(Press("down" if rows > 0 else "up"))
        elif self._seat.transcript:
            self._seat.transcript.scroll(rows)

    def _act(self, action: str) -> None:
        seat, transcript = self._seat, self._seat.transcript
        match action:
            case "send" if seat.prompt.before_cursor.endswith("\\"):
                seat.prompt.type("\n", over=1)
            case "send" | "send_now":
                self._submit(now=action == "send_now")
            case "newline":
                seat.prompt.type("\n")
            case "interrupt":
                self._interrupt("interrupt")
            case "cancel":
                self._cancel()
            case "plan":
                seat.start(messages.plan, "")
            case "history":
                picker = Picker(
                    "Earlier prompts", [Choice(each, each) for each in reversed(seat.cockpit.history)]
                )
                seat.open(picker)
                seat.start(messages.reuse, picker)
            case "editor":
                seat.start(messages.edit, "")
            case "tree":
                seat.open(Overview(seat))
            case "attention":
                seat.start(subagents.go_to_blocked)
            case "next" | "previous":
                seat.start(subagents.go_to_next, 1 if action == "next" else -1)
            case "root":
                seat.start(subagents.go_to_root)
            case "close":
                seat.start(subagents.close_shown)
            case "zoom":
                seat.start(subagents.zoom)
            case "unfold":
                seat.unfolded = not seat.unfolded
            case "find" if transcript:
                seat.open(Finder(transcript.seek))
            case "page_up" | "page_down" if transcript:
                transcript.scroll(max(transcript.height - 2, 1) * (1 if action == "page_down" else -1))
            case "top" | "bottom" if transcript:
                transcript.top = (0, 0) if action == "top" else None
            case "redraw":
                seat.app.refresh(layout=True)
            case "suspend":
                seat.start(suspend)
            case "help":
                seat.start(table.show_help, "")
            case _:
                pass

    async def _edit(self, press: Press) -> None:
        seat, prompt = self._seat, self._seat.prompt
        if press.key == "paste":
            prompt.paste(press.text)
        elif press.text == "?" and not prompt.text:
            self._act("help")
        elif press.text:
            prompt.type(press.text)
        elif press.key == "ctrl+d" and not prompt.text:
            self._leave("Ctrl+D")
        elif press.key == "up" and not prompt.text and messages.queued(seat):
            seat.start(messages.withdraw, "")
        elif press.key == "up" and prompt.cursor_row == 0:
            self._recall(1)
        elif press.key == "down" and self._recalled and prompt.cursor_row >= prompt.rows - 1:
            self._recall(-1)
        else:
            await prompt.edit_with(press.key)

    def _recall(self, step: int) -> None:
        prompt, history = self._seat.prompt, self._seat.cockpit.history
        back, draft = self._recalled or (0, prompt.message)
        back += step
        if back <= len(history):
            prompt.put(history[-back] if back else draft)
            self._recalled = (back, draft) if back else None

    def _submit(self, *, now: bool) -> None:
        seat, text = self._seat, self._seat.prompt.message.rstrip()
        if not text.strip():
            if now and messages.queued(seat):
                seat.start(messages.hurry)
            return
        called = _COMMAND.fullmatch(text)
        if called and table.may_be_custom(seat.cockpit, called[1]):
            seat.start(table.run_custom, called[1], text, now)
        elif called:
            command = table.find(seat, called[1])
            if command is None:
                return
            seat.start(command.run, (called[2] or "").strip())
        elif text.startswith("!") and text[1:].strip():
            seat.start(messages.shell, text[1:].strip())
        elif (question := self.cards.question) and not now:
            numbered = {str(number): option for number, option in enumerate(question.options, 1)}
            self.cards.settle(partial(answer, approval=question, text=numbered.get(text, text)))
        else:
            seat.start(messages.deliver, text, now)
        seat.prompt.take()
        self.cards.hold()
        self._remember(text)
        if seat.transcript:
            seat.transcript.top = None

    def _remember(self, text: str) -> None:
        cockpit, self._recalled = self._seat.cockpit, None
        if cockpit.history[-1:] != [text]:
            cockpit.history.append(text)
            cockpit.attempt(anyio.to_thread.run_sync, cockpit.store.remember, text)

    def _interrupt(self, action: str) -> bool:
        seat, view, projection = self._seat, self._seat.view, self._seat.cockpit.projection
        if not (view and projection and view.state.live):
            if seat.transcript:
                seat.transcript.top = None
            return False
        below = sum(each.state.live for each in projection.walk(view)) - 1
        question = f"{seat.cockpit.keys.label(action)} again interrupts {view.name} and {below} below it."
        if not below or seat.confirmed("interrupt", question):
            seat.start(subagents.interrupt, view)
        return True

    def _cancel(self) -> None:
        prompt = self._seat.prompt
        if prompt.selected_text:
            self._seat.copy(prompt.selected_text)
        elif prompt.text:
            prompt.put("")
            self._recalled = None
        elif not self._interrupt("cancel"):
            self._leave(self._seat.cockpit.keys.label("cancel"))

    def _leave(self, key: str) -> None:
        seat = self._seat
        if seat.confirmed("leave", f"{key} again {'closes this pane' if seat.pane else 'leaves'}."):
            if seat.pane:
                seat.start(subagents.close_shown)
            else:
                seat.start(sessions.detach, "")
