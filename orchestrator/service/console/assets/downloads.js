// A download that the server refuses says why, where a browser by itself would only say that it failed.
import { notify } from "./notices.js";

const KEEP_MS = 60_000;

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const response = await fetch(link.href);
    if (!response.ok) return notify((await response.json()).detail);
    const download = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    // As plain bytes, since a blob has the page's own origin and must never be shown as a page.
    const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download }).click();
    if (response.headers.get("Planact-Notice")) notify(decodeURIComponent(response.headers.get("Planact-Notice")));
    setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
  } catch {
    notify("The server cannot be reached. Try the download again in a moment.");
  } finally {
    link.ariaBusy = null;
  }
});
