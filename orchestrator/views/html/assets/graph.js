// Keyboard and pointer in graphs and long lists, and the choice of colours. The report and the console share this.

// A thousand links are one stop for Tab; the arrow keys move among them.
const MOVES = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -1e9, End: 1e9 };

function shownLinks(group) {
  return [...group.querySelectorAll("a")].filter((link) => !link.closest("[hidden]"));
}

function setTabStops(root = document) {
  for (const group of root.querySelectorAll("[data-roving]")) {
    const links = shownLinks(group);
    const stop = links.find((link) => link === document.activeElement) ?? links[0];
    for (const link of links) link.setAttribute("tabindex", link === stop ? 0 : -1);
  }
}

document.addEventListener("keydown", (event) => {
  const group = event.target.closest("[data-roving]");
  if (!group || !(event.key in MOVES) || event.altKey || event.metaKey) return;
  const links = shownLinks(group);
  links[Math.min(Math.max(links.indexOf(event.target) + MOVES[event.key], 0), links.length - 1)].focus();
  setTabStops(group.parentElement);
  event.preventDefault();
});

function lightEdges(event) {
  for (const edge of document.querySelectorAll(".edges .lit")) edge.classList.remove("lit");
  const node = event.target.closest(".node");
  const ends = node && `[data-ends~="${CSS.escape(node.getAttribute("href"))}"]`;
  for (const edge of node?.closest("svg").querySelectorAll(ends) ?? []) edge.classList.add("lit");
}
document.addEventListener("pointerover", lightEdges);
document.addEventListener("focusin", lightEdges);

// Bring a step into view, and in it the number that the answer's figure came from.
function showStep(step, figure) {
  const marks = [...step.querySelectorAll("mark")];
  const mark = marks.find((found) => found.dataset.figures.split(" ").includes(figure));
  mark?.classList.add("wanted");
  (mark ?? step).scrollIntoView({ block: "center" });
}

function switchTheme() {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  return style.colorScheme;
}
