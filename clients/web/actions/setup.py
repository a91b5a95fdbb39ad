"""Providers, trust, health, and this browser's own login."""

from urllib.parse import urlsplit

import anyio.to_thread

from ....protocol.errors import Unsupported
from ..drawing.controls import choice, field, form, listing
from ..elements import h
from ..links import LINK_MINUTES, Links
from .call import Call, Reply, dialog


async def login(call: Call) -> Reply:
    if call["confirmed"]:
        key, url, model = (call[name].strip() or None for name in ("key", "base_url", "model"))
        done = await call.client.login(call["provider"], key=key, base_url=url, model=model)
        return Reply(say=f"New sessions use {done.model}.")
    fields = (
        choice(
            "Provider",
            "provider",
            ((each.name, each.label) for each in (await call.client.models()).providers),
        ),
        field("Key", "key", kind="password"),
        field("Base URL (optional)", "base_url"),
        field("Model (optional)", "model"),
    )
    return dialog("Set up a provider", form("login", "Try it and save", fields))


async def trust(call: Call) -> Reply:
    found = await (
        call.client.trust(revoke=call["trusted"] != "yes")
        if call["confirmed"]
        else call.client.trust_status()
    )
    state = f"{found.project} is {'' if found.trusted else 'not '}trusted."
    if call["confirmed"]:
        return Reply(say=state)
    keys = h("p", "Needing trust: ", ", ".join(found.keys) or "nothing", ".")
    submit, trusted = ("Revoke trust", "no") if found.trusted else ("Trust it", "yes")
    return dialog("Trust", form("trust", submit, h("p", state), keys, danger=True, trusted=trusted))


async def doctor(call: Call) -> Reply:
    checks = (await call.client.doctor()).checks
    return dialog("Health", listing((each.name, each.status, each.detail) for each in checks))


async def share(call: Call) -> Reply:
    if call.token.scope == "read":
        raise Unsupported("This login can only watch.")
    if not call["confirmed"]:
        may = choice("That browser may", "scope", (("read", "Only watch"), ("control", "Watch and steer")))
        return dialog(
            "Link another browser", form("share", "Make a link", h("p", "It sees every session."), may)
        )
    local = urlsplit(call.origin).scheme == "http"
    origin = next(iter(call.gateway.public), call.origin) if local else call.origin
    scope = "control" if call["scope"] == "control" else "read"
    link = await anyio.to_thread.run_sync(Links(call.gateway.home).create, origin, scope)
    bar = h(
        "div.bar",
        h("span", f"It works once, within {LINK_MINUTES} minutes"),
        h("button", "Copy", data_copy=True),
    )
    return dialog("Your link", h("div.code", bar, h("pre", h("code.verbatim", link))))


async def sign_out(call: Call) -> Reply:
    if not call["confirmed"]:
        text = h("p", "Signing in again takes a new link from ", h("code", "axl web --link"), ".")
        return dialog("Sign out?", form("sign-out", "Sign out", text, danger=True))
    await anyio.to_thread.run_sync(call.gateway.tokens.revoke, call.token.id)
    return Reply()
