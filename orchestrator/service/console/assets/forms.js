// Sending forms, as JSON. The server answers with where to go, what was done, something to heed, or what is wrong.
import { encoded, filesOf } from "./attachments.js";
import { isConfirmed } from "./batches.js";
import { hasEdit, keyOf } from "./drafts.js";
import { refresh } from "./live.js";
import { notify, notifyOnNextPage } from "./notices.js";

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  if (form.method !== "post" || form.ariaBusy) return;
  const fields = Object.fromEntries(new FormData(form, event.submitter));
  const card = form.closest(".request");
  const problem = form.querySelector(".problem");
  problem.textContent = unsentEdit(form, fields);
  if (problem.textContent) return;
  if (form.matches("[data-batch]") && !(await isConfirmed(form, fields.choice))) return;
  form.ariaBusy = "true";
  try {
    const { go, done, notice } = await send(form, fields);
    form.reset();
    if (go && notice) notifyOnNextPage(notice);
    if (go) return location.assign(document.documentElement.dataset.root + go);
    if (notice) notify(notice);
    await refresh();
    if (done && !card.matches(".settled")) notify(done, { fades: true }); // a settled card says it itself
  } catch (error) {
    const text = error.cause ?? "The server cannot be reached. What you entered is kept: send it again in a moment.";
    if (error.message === "409" || !form.isConnected || card?.matches(".settled")) notify(text);
    else problem.textContent = text;
  } finally {
    form.ariaBusy = null;
  }
});

// A call is never approved as it was asked while an edit of it lies typed and unsent.
function unsentEdit(form, fields) {
  if (fields.choice !== "approve" || form.dataset.draft?.startsWith("edit-")) return "";
  const edited = Object.keys(fields).find((name) => name.startsWith("request:") && hasEdit(name.slice("request:".length)));
  if (!edited) return "";
  const row = form.elements[edited].ariaLabel;
  return `You have edited ${row ?? "this call"}, and not sent the edit. Open “Edit…” to approve it as edited or to discard it${row ? ", or untick it" : ""}.`;
}

async function send(form, fields) {
  const body = { fields, files: await Promise.all(filesOf(form).map(encoded)), key: keyOf(form) };
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(form.action, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status, { cause: answer.detail });
  return answer;
}

document.addEventListener("reset", ({ target }) => {
  for (const problem of (target.closest(".request") ?? target).querySelectorAll(".problem")) problem.textContent = "";
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-enter-sends]")) return;
  event.preventDefault();
  event.target.form.requestSubmit(event.target.form.querySelector("button.primary"));
});

// Enter in a sample's field would press "Go on", and so pay for all the rows while one is still being corrected.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(".sample :is(input, select)")) event.preventDefault();
});
