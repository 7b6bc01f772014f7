// The part of the form for a new run that offers to go through its files row by row, and the demo's filled-in forms.
import { attach, filesOf, pathOf } from "./attachments.js";

const TABLE = /\.(csv|tsv|xlsx|xlsm|xls|xlsb|ods|parquet|json|jsonl|ndjson)$/i;
const WORKBOOK = /\.(xlsx|xlsm|xls|xlsb|ods)$/i;

function offer(form) {
  const part = form.querySelector(".each");
  if (!part) return;
  const files = filesOf(form);
  const only = files.length === 1 && !pathOf(files[0]).includes("/") ? files[0].name : "";
  const isOffered = only ? TABLE.test(only) : files.length > 0;
  part.hidden = part.disabled = !isOffered;
  part.querySelector(".each-label").textContent = only ? `Do this for each row of ${only}` : `Do this for each of the ${files.length.toLocaleString("en")} files`;
  part.querySelector(".sheet").hidden = !WORKBOOK.test(only);
}

document.addEventListener("attached", ({ target }) => offer(target));

document.addEventListener("click", ({ target }) => {
  const example = target.closest("[data-example]");
  if (!example) return;
  const { fields, files } = JSON.parse(example.dataset.example);
  const form = document.getElementById("start");
  form.reset();
  for (const [name, value] of Object.entries(fields)) form.elements[name].value = value;
  form.elements.each.checked = true;
  attach(form, Object.entries(files).map(([path, text]) => new File([text], path)));
  form.elements.text.dispatchEvent(new Event("input", { bubbles: true }));
  form.querySelector("button.primary").focus();
});
