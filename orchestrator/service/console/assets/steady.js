// A click decides the request that the person was looking at, however the page changes meanwhile.
//
// What is under the pointer stays under it. A request that is settled keeps its place and says who settled it. A button
// that has only just appeared or moved takes no click, since that click was meant for something else.
import { hasText } from "./drafts.js";

const HOLD_MS = 500;
const SETTLED_MS = 8000;
const BUTTONS = ".request :is(button, summary)";
let pointer = null;

document.addEventListener("pointermove", (event) => {
  pointer = event.pointerType === "touch" ? null : [event.clientX, event.clientY];
});
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

// The second click of a double click never decides anything.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".request button, #confirm button")) event.preventDefault();
}, { capture: true });

export function holdClicks(element) {
  element.animate({ pointerEvents: ["none", "none"] }, HOLD_MS);
}

const topOf = (element) => element.getBoundingClientRect().top;

function underPointer() {
  const element = pointer && document.elementFromPoint(...pointer);
  return element?.closest("#requests") ? element.closest("button, summary, tr, .request") : null;
}

// Make a change to the page.
export function steadily(change) {
  const anchor = underPointer();
  const anchorTop = anchor && topOf(anchor);
  const tops = new Map([...document.querySelectorAll(BUTTONS)].map((button) => [button, topOf(button)]));
  change();
  if (anchor?.isConnected) moveBack(topOf(anchor) - anchorTop);
  else document.body.removeAttribute("style");
  const hasMoved = (button) => !tops.has(button) || Math.abs(topOf(button) - tops.get(button)) > 2;
  [...document.querySelectorAll(BUTTONS)].filter(hasMoved).forEach(holdClicks);
}

// Scroll by as much as the requests have moved. Where the page has no room for that, it is given some.
function moveBack(distance) {
  if (Math.abs(distance) < 1) return;
  const { style } = document.body;
  const wanted = scrollY + distance;
  if (wanted < 0) style.setProperty("--slack", `${parseFloat(style.getPropertyValue("--slack") || 0) - wanted}px`);
  style.minHeight = `${Math.max(wanted, 0) + innerHeight}px`;
  scrollTo(scrollX, Math.max(wanted, 0));
}

// For a request, or a row of a batch, that the server no longer lists.
export async function settle(element) {
  if (element.matches(".settled")) return;
  element.classList.add("settled");
  if (!element.dataset.outcome) {
    Object.assign(element.querySelector("input"), { checked: false, disabled: true });
    return;
  }
  for (const child of element.children) child.inert = true;
  const text = document.createElement("span");
  const note = Object.assign(document.createElement("p"), { className: "settled-note", role: "status" });
  note.append(text);
  element.append(note);
  element.dataset.settledAt = Date.now();
  const outcome = await fetch(element.dataset.outcome).then((response) => response.json()).catch(() => ({}));
  text.textContent = outcome.text ?? "This no longer waits.";
}

setInterval(() => {
  const isOld = (card) => Date.now() - card.dataset.settledAt > SETTLED_MS && !hasText(card);
  const old = [...document.querySelectorAll(".request.settled")].filter(isOld);
  const isInUse = pointer && document.elementFromPoint(...pointer)?.closest("#requests");
  if (old.length && !isInUse) steadily(() => old.forEach((card) => card.remove()));
}, 1000);

document.querySelectorAll(BUTTONS).forEach(holdClicks);
