// Keeps transcripts at their ends, unless the reader has scrolled away.

import { byId } from "./dom.js";

const away = new WeakSet();
const placed = new WeakMap();
const main = () => document.querySelector("#view > [data-follow]");
let due = false;

export function follow() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    const boxes = [...document.querySelectorAll("[data-follow]")].filter((box) => !away.has(box));
    for (const box of boxes) box.scrollTop = box.scrollHeight;
    for (const box of boxes) placed.set(box, box.scrollTop);
    byId("latest").hidden = !(main() && away.has(main()));
  });
}

// What the reader unfolds should stay where it is.
export function hold(element) {
  const box = element.closest("[data-follow]");
  if (!box) return;
  away.add(box);
  setTimeout(() => judge(box), 400);
}

export function toLatest() {
  if (main()) away.delete(main());
  follow();
}

function judge(box) {
  if (box.scrollHeight - box.scrollTop - box.clientHeight < 24) away.delete(box);
  // Only a move upwards is the reader's: text that arrives also leaves the box short of its end.
  else if (box.scrollTop < (placed.get(box) ?? 0) - 2) away.add(box);
  if (box === main()) byId("latest").hidden = !away.has(box);
}

addEventListener("scroll", ({ target }) => target.matches?.("[data-follow]") && judge(target), true);
new ResizeObserver(follow).observe(byId("view"));
byId("latest").onclick = toLatest;
