
// The address says which panel is open, so Back closes it. Its fragment is a step's key or a unit's scope.
const dialog = document.querySelector("dialog");
const templates = new Map([...document.querySelectorAll("template")].map((t) => [t.dataset.scope, t]));
let clickedFigure = "";

function keyInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return "";
  }
}

// A transcript enters the page only when it is asked for.
function showPanel() {
  const key = keyInAddress();
  const template = templates.get(key.split("/", 2).join("/"));
  if (!template) return dialog.close();
  dialog.querySelector(".panel").replaceChildren(template.content.cloneNode(true));
  setTabStops(dialog);
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("button").focus();
  dialog.scrollTop = 0;
  const step = [...dialog.querySelectorAll("[data-key]")].find((entry) => entry.dataset.key === key);
  step?.classList.add("chosen");
  if (step) showStep(step, clickedFigure);
}

addEventListener("popstate", showPanel);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  clickedFigure = link.textContent;
  history.pushState(null, "", link.getAttribute("href"));
  showPanel();
});
dialog.addEventListener("close", () => {
  if (!dialog.open && location.hash) history.pushState(null, "", "#");
});

// Not a click, which also comes when a selection that began inside the panel ends outside it.
dialog.addEventListener("pointerdown", (event) => {
  if (event.clientX < dialog.getBoundingClientRect().left) dialog.close();
});

document.getElementById("filter")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of document.querySelector("#work tbody").rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  setTabStops(document.getElementById("work"));
});
document.getElementById("theme").addEventListener("click", switchTheme);

setTabStops();
showPanel();
