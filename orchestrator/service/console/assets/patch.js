// Make an element like a fresh copy, touching only what differs, so that focus, selection and typing survive.

// These belong to the person or to the scripts, and not to the server.
const OWN_ATTRIBUTES = ["open", "tabindex", "aria-busy", "data-sent"];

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
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    while (gone.has(next)) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) patch(kept, child);
  }
}

// A request that was settled elsewhere keeps its place and says so. Otherwise the next one would slide under a
// pointer that is about to click.
function retire(node) {
  if (!node.hasAttribute?.("data-stays") || node.hasAttribute("data-sent")) return node.remove();
  if (node.classList.contains("settled")) return;
  node.classList.add("settled");
  for (const child of node.children) child.inert = true;
  const note = Object.assign(document.createElement("p"), { className: "settled-note", role: "status" });
  note.textContent = "This no longer waits: someone else decided it, or the run moved on.";
  node.append(note);
}
