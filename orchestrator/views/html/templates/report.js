"use strict";
const dialog = document.querySelector("dialog");
const templates = new Map([...document.querySelectorAll("template")].map((t) => [t.dataset.scope, t]));

// A link's fragment is a step's key or a unit's scope. A transcript enters the page only when it is asked for.
function openPart(fragment) {
  let key;
  try {
    key = decodeURIComponent(fragment.slice(1));
  } catch {
    return false;
  }
  const template = templates.get(key.split("/", 2).join("/"));
  if (!template) return false;
  document.getElementById("part").replaceChildren(template.content.cloneNode(true));
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("button").focus();
  dialog.scrollTop = 0;
  const step = [...dialog.querySelectorAll("[data-key]")].find((entry) => entry.dataset.key === key);
  step?.classList.add("chosen");
  step?.scrollIntoView({ block: "center" });
  return true;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link && openPart(link.getAttribute("href"))) event.preventDefault();
  else if (event.target === dialog) dialog.close();
});
addEventListener("hashchange", () => openPart(location.hash));
openPart(location.hash);

// A thousand links are one stop for Tab; the arrow keys move among them.
const moves = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -1e9, End: 1e9 };
const shownLinks = (group) => [...group.querySelectorAll("a")].filter((link) => !link.closest("[hidden]"));

function makeStop(group, chosen) {
  for (const link of group.querySelectorAll("a")) link.setAttribute("tabindex", link === chosen ? 0 : -1);
}

for (const group of document.querySelectorAll("[data-roving]")) {
  makeStop(group, group.querySelector("a"));
  group.addEventListener("keydown", (event) => {
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    const links = shownLinks(group);
    const next = links[Math.min(Math.max(links.indexOf(event.target) + moves[event.key], 0), links.length - 1)];
    makeStop(group, next);
    next.focus();
    event.preventDefault();
  });
}

for (const graph of document.querySelectorAll(".graph")) {
  const edges = [...graph.querySelectorAll("[data-ends]")].map((edge) => [edge, edge.dataset.ends.split(" ")]);
  const light = (event) => {
    const task = event.type === "pointerleave" ? null : event.target.closest(".node")?.getAttribute("href");
    for (const [edge, ends] of edges) edge.classList.toggle("lit", ends.includes(task));
  };
  for (const type of ["pointerover", "pointerleave", "focusin"]) graph.addEventListener(type, light);
}

document.getElementById("filter")?.addEventListener("input", (event) => {
  const group = document.querySelector("#work tbody");
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of group.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  makeStop(group, shownLinks(group)[0]);
});

document.getElementById("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
