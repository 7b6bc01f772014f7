// Make an element like a fresh copy, touching only what differs, so that focus, selection and typing survive.
import { hasText } from "./drafts.js";
import { settle } from "./steady.js";

// These belong to the person or to the scripts, and not to the server.
const OWN_ATTRIBUTES = ["open", "tabindex", "aria-busy"];

export function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.hasAttribute?.("data-own")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// Children are matched by id, or else in order among those of the same kind.
function patchChildren(old, fresh) {
  const kind = (node) => node.id || node.nodeName;
  const unused = Map.groupBy([...old.childNodes].reverse(), kind);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(kind(child))?.pop(), child]);
  const gone = new Set([...unused.values()].flat());
  for (const child of gone) retire(child);
  const isQueue = old.hasAttribute("data-queue"); // in which nothing moves, and what is new comes last
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    while (gone.has(next)) next = next.nextSibling;
    if (kept && (isQueue || kept === next)) next = kept.nextSibling;
    else old.insertBefore(kept ?? child, isQueue ? null : next);
    if (kept) patch(kept, child);
  }
}

function retire(node) {
  if (node.hasAttribute?.("data-stays")) settle(node);
  else if (!(node.matches?.(".composer") && hasText(node))) node.remove();
}
