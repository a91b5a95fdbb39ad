"""Approvals and questions."""

from ..drawing.inbox import card
from ..elements import h
from .call import Call, Reply, dialog

_CARDS = 20


async def approvals(call: Call) -> Reply:
    waiting = await call.client.approvals()
    cards = [card(each, each.name, call.client.capabilities) for each in waiting[:_CARDS]]
    rest = h("p.dim", f"And {len(waiting) - _CARDS} more.") if waiting[_CARDS:] else None
    return dialog("Waiting for you", cards or h("p.dim", "Nothing waits for you."), rest)


async def approve(call: Call) -> Reply:
    await call.client.approve(call["approval"], for_tree=bool(call["for_tree"]))
    return Reply()


async def deny(call: Call) -> Reply:
    await call.client.deny(call["approval"], call["reason"])
    return Reply()


async def answer(call: Call) -> Reply:
    await call.client.answer(call["approval"], call["text"])
    return Reply()
