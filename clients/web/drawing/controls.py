"""Buttons, forms and marks. `data-act` names an action, and `data-with` holds its values."""

import json
from collections.abc import Iterable

from ....protocol.content import Artifact
from ....protocol.media import IMAGE_TYPES, size_in_words
from ....protocol.state import Status
from ..elements import Content, Element, h

_SHOWN_IMAGE_BYTES = 10 * 2**20


def button(
    label: str, action: str, style: str = "", /, *, about: str | None = None, **values: str
) -> Element:
    """`about` is its name for a screen reader, where the label alone would not say enough."""
    return h(
        f"button.{style}",
        label,
        key=f"{action} {label}",
        type="button",
        aria_label=about,
        data_act=action,
        data_with=json.dumps(values) if values else None,
    )


def form(action: str, submit: str, /, *content: Content, danger: bool = False, **values: str) -> Element:
    """Its fields join `values`, with `confirmed`."""
    return h(
        "form.fields",
        content,
        h("div.buttons", h("button.danger" if danger else "button.primary", submit)),
        data_act=action,
        data_with=json.dumps(values | {"confirmed": "yes"}),
    )


def field(
    label: str,
    name: str,
    value: str = "",
    *,
    kind: str = "text",
    required: bool = False,
    hint: str = "",
    offers: Iterable[str] = (),
) -> Element:
    if kind == "lines":
        return h(
            "label", label, h("textarea", value, name=name, rows="4", required=required, placeholder=hint)
        )
    options = [h("option", value=each) for each in offers]
    box = h(
        "input",
        name=name,
        value=value or None,
        type=kind,
        required=required,
        placeholder=hint,
        autocomplete="off",
        autocapitalize="off",
        spellcheck="false",
        list=f"{name}-offers" if options else None,
    )
    return h("label", label, box, h("datalist", options, id=f"{name}-offers") if options else None)


def choice(label: str, name: str, options: Iterable[tuple[str, str]]) -> Element:
    return h(
        "label", label, h("select", (h("option", text, value=value) for value, text in options), name=name)
    )


def fold(key: str, unfolded: bool, *content: Content, style: str = "more") -> Element:
    expanded = "true" if unfolded else "false"
    return h(f"button.{style}", content, key="fold", type="button", data_fold=key, aria_expanded=expanded)


def saving(session: str, artifact: Artifact, *, preview: bool = False) -> Element:
    which = {"session": session, "sha256": artifact.sha256}
    shown = preview and artifact.media_type in IMAGE_TYPES and artifact.size <= _SHOWN_IMAGE_BYTES
    return h(
        "button",
        h("img", alt="", data_image=json.dumps(which)) if shown else None,
        f"{artifact.name} ",
        h("span.dim", size_in_words(artifact.size)),
        type="button",
        data_save=json.dumps(which | {"name": artifact.name}),
    )


def mark(status: Status) -> Element:
    return h(f"span.mark.{status}", role="img", aria_label=status, title=status)


def badge(status: Status) -> Element:
    return h(f"span.badge.{status}", h(f"span.mark.{status}", aria_hidden="true"), status)


def empty(title: str, *text: Content) -> Element:
    return h("div.empty", h("h2", title), h("p", text), key="empty")


def listing(items: Iterable[tuple[Content, str, Content]], warnings: Iterable[str] = ()) -> Element:
    """Each item is a name, a remark beside it, and a text below."""
    rows = [h("li", h("b", name), " ", h("span.dim", aside), h("div", text)) for name, aside, text in items]
    notes = (h("p.note.warning", each) for each in warnings)
    return h("div", notes, h("ul.listing", rows) if rows else h("p.dim", "There are none."))


def table(caption: str, heads: Iterable[str], rows: Iterable[Element], style: str = "") -> Element:
    head = h("thead", h("tr", (h("th", each, scope="col") for each in heads)))
    return h(f"table.figures.{style}", head, h("tbody", rows), aria_label=caption)
