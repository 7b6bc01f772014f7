// Moving about. Links and filters that change only the query stay on the page; all others load a new one.
import { restoreDrafts } from "./drafts.js";
import "./downloads.js";
import "./forms.js";
import { refresh } from "./live.js";
import "./row_by_row.js";

let opener = null; // the link that opened the panel, which gets the focus back

async function go(query, { replace = false, link = null } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", query === "?" ? location.pathname : query);
  const before = document.querySelector(".panel");
  await refresh();
  const panel = document.querySelector(".panel");
  if (link && !link.closest("#panel")) opener = link;
  if (panel !== before) (panel ? document.getElementById("close") : opener)?.focus();
  const step = link && panel?.querySelector(".chosen");
  if (step) showStep(step, link.textContent);
}

document.addEventListener("click", (event) => {
  for (const open of document.querySelectorAll(".options[open]")) open.open = open.contains(event.target);
  if (event.target.id === "theme") localStorage.setItem("planact-theme", switchTheme());
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(link.getAttribute("href"), { link });
});

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.matches(".filters")) go(`?${new URLSearchParams(new FormData(form))}`, { replace: true });
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  const popup = document.querySelector(".options[open]");
  if (popup) popup.open = false;
  else if (document.getElementById("panel")) go("?");
});

addEventListener("popstate", () => refresh());

document.documentElement.style.colorScheme = localStorage.getItem("planact-theme") ?? "";
restoreDrafts();
setTabStops();
document.querySelector(".chosen")?.scrollIntoView({ block: "center" });
refresh();
