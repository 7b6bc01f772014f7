// Keeping the page up to date. It asks for itself again and again, and the server answers once there is news.
import { countTicks } from "./batches.js";
import { restoreDrafts } from "./drafts.js";
import { showConnection } from "./notices.js";
import { patch } from "./patch.js";
import { steadily } from "./steady.js";

const RETRY_MS = 1000;
const SHORTEST_PAUSE_MS = 40;
let following = new AbortController();

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Fetch the page now, and follow it from then on. Resolves when the first answer is on screen.
export function refresh() {
  following.abort();
  following = new AbortController();
  return new Promise((shown) => follow(following.signal, shown));
}

async function follow(signal, shown) {
  let version = "";
  while (!signal.aborted) {
    try {
      const response = await fetch(location.href, { signal, headers: { "If-None-Match": version } });
      if (response.status !== 304) show(await pageIn(response));
      version = response.headers.get("ETag");
      showConnection("");
      shown();
      await pause(SHORTEST_PAUSE_MS);
    } catch (error) {
      if (signal.aborted) return;
      showConnection(error.cause ?? "The connection is lost. Nothing else is: this page catches up when it is back.");
      await pause(RETRY_MS);
    }
  }
}

async function pageIn(response) {
  if (response.headers.has("ETag")) return new DOMParser().parseFromString(await response.text(), "text/html");
  const { detail } = await response.json();
  if (response.status === 401) throw new Error("signed out", { cause: `You are no longer signed in. ${detail}` });
  throw new Error("refused", { cause: `This page is not up to date. ${detail}` });
}

function show(fresh) {
  // Someone else has signed in, in another tab, and must not see what was typed here.
  if (fresh.documentElement.dataset.user !== document.documentElement.dataset.user) return location.reload();
  document.title = fresh.title;
  steadily(() => {
    patch(document.getElementById("page"), fresh.getElementById("page"));
    restoreDrafts();
    countTicks();
  });
  setTabStops();
  keepWorkInView();
}

// A graph that outgrows its frame scrolls to each task that starts, unless the person is using it.
let lastInView = null;
function keepWorkInView() {
  const frame = document.querySelector("#plan .graph");
  const node = frame?.querySelector(".node[aria-current]") ?? frame?.querySelector(".node:is(.running, .waiting)");
  if (!node || node === lastInView || frame.matches(":hover, :focus-within")) return;
  lastInView = node;
  const [inner, outer] = [node.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollBy((inner.left + inner.right - outer.left - outer.right) / 2, (inner.top + inner.bottom - outer.top - outer.bottom) / 2);
}

// A browser allows only a few connections to a server, so a tab that nobody sees gives its own up.
document.addEventListener("visibilitychange", () => (document.hidden ? following.abort() : refresh()));
