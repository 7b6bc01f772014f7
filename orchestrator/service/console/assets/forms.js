// Sending forms, as JSON. The server answers with where to go, something to tell, or what is wrong.
import { dropDraft, keyOf } from "./drafts.js";
import { refresh } from "./live.js";
import { notify } from "./notices.js";

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.method !== "post" || form.ariaBusy) return;
  const card = form.closest("[data-stays]");
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  card?.toggleAttribute("data-sent", true);
  try {
    const { go, notice } = await send(form, event.submitter);
    dropDraft(form);
    if (go) return location.assign(document.documentElement.dataset.root + go);
    if (notice) notify(notice);
    await refresh();
  } catch (error) {
    const text = error.cause ?? "The server cannot be reached. What you entered is kept: send it again in a moment.";
    if (form.isConnected && !card?.matches(".settled")) problem.textContent = text;
    if (error.message === "409" || !form.isConnected) notify(text); // the form is about to go
  } finally {
    form.ariaBusy = null;
    card?.removeAttribute("data-sent");
  }
});

async function send(form, submitter) {
  const entries = [...new FormData(form, submitter)];
  const files = entries.map(([, value]) => value).filter((value) => value instanceof File && value.name);
  const body = {
    fields: Object.fromEntries(entries.filter(([, value]) => typeof value === "string")),
    files: await Promise.all(files.map(encoded)),
    key: keyOf(form),
  };
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(form.action, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status, { cause: answer.detail });
  return answer;
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error("unreadable", { cause: `${file.name} cannot be read. Attach it again.` }));
    reader.readAsDataURL(file);
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-enter-sends]")) return;
  event.preventDefault();
  event.target.form.requestSubmit(event.target.form.querySelector("button.primary"));
});

document.addEventListener("input", ({ target }) => {
  if (target.type === "file") {
    target.nextElementSibling.textContent = [...target.files].map((file) => file.name).join(", ") || "Attach files";
  } else if (target.matches("[data-tick-all]")) {
    for (const box of target.form.querySelectorAll("tbody input")) box.checked = target.checked;
  }
}, { capture: true }); // before the draft is saved
