// A batch of calls: how many are ticked, what they add up to, and a last look before they are decided.
import { holdClicks } from "./steady.js";

const boxesOf = (form) => [...form.querySelectorAll("tbody input:enabled")];
const tickedIn = (form) => boxesOf(form).filter((box) => box.checked);
const calls = (count) => `${count.toLocaleString("en")} ${count === 1 ? "call" : "calls"}`;

// Such as "dollars: 170.50 in all", with as many decimals as the amounts have.
function totalsOf(form) {
  const amounts = tickedIn(form).flatMap((box) => [...box.closest("tr").querySelectorAll("[data-amount]")]);
  return [...Map.groupBy(amounts, (cell) => cell.dataset.amount)].map(([name, cells]) => {
    const digits = Math.min(Math.max(...cells.map((cell) => cell.textContent.split(".")[1]?.length ?? 0)), 8);
    const sum = cells.reduce((total, cell) => total + Number(cell.textContent), 0);
    return `${name}: ${sum.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })} in all`;
  });
}

export function countTicks() {
  for (const form of document.querySelectorAll(".request:not(.settled) form[data-batch]")) {
    const [ticked, all] = [tickedIn(form).length, boxesOf(form).length];
    const count = `${ticked.toLocaleString("en")} of ${all.toLocaleString("en")} ticked`;
    form.querySelector(".ticked").textContent = [count, ...totalsOf(form)].join(" · ");
    const tickAll = form.querySelector("[data-tick-all]");
    Object.assign(tickAll, { checked: ticked === all, indeterminate: ticked > 0 && ticked < all });
  }
}

// It captures the event, so that the boxes are ticked before the draft is saved.
document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-tick-all]")) for (const box of boxesOf(target.form)) box.checked = target.checked;
  if (target.form?.matches("[data-batch]")) countTicks();
}, { capture: true });

export async function isConfirmed(form, choice) {
  const count = tickedIn(form).length;
  if (!count) return true; // the server says that nothing is ticked
  const dialog = document.getElementById("confirm");
  const action = `${choice === "approve" ? "Approve" : "Deny"} ${calls(count)}`;
  const rest = boxesOf(form).length - count;
  dialog.querySelector("h2").textContent = `${action}?`;
  dialog.querySelector("p").textContent = [...totalsOf(form), ...(rest ? [`${calls(rest)} will go on waiting.`] : [])].join("\n");
  const yes = Object.assign(dialog.querySelector("[value=yes]"), { textContent: action });
  yes.className = choice === "approve" ? "primary" : "danger";
  dialog.returnValue = "";
  dialog.showModal();
  holdClicks(yes);
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  return dialog.returnValue === "yes";
}
