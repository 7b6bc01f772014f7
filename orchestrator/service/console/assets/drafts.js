// What a person has typed or ticked and not yet sent survives a reload, and is shown to nobody else.
const restored = new WeakSet();
const prefix = `planact ${document.documentElement.dataset.user} `;

// A form's address is the same on every page that has it, such as the inbox and the run's own page.
const nameOf = (form) => prefix + (form.dataset.draft ?? `${form.action} ${form.id}`);
const draftOf = (form) => JSON.parse(sessionStorage.getItem(nameOf(form))) ?? { values: {} };
const inputsOf = (form) => [...form.querySelectorAll("textarea, select, input[name]:not([type=hidden], [type=file])")];
const property = (input) => (input.type === "checkbox" ? "checked" : "value");

for (const name of Object.keys(sessionStorage)) {
  if (name.startsWith("planact ") && !name.startsWith(prefix)) sessionStorage.removeItem(name);
}

function isChanged(input) {
  if (input.matches("select")) return !input.selectedOptions[0]?.defaultSelected;
  return input.type === "checkbox" ? input.checked !== input.defaultChecked : input.value !== input.defaultValue;
}

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.method !== "post") return;
  const changed = inputsOf(form).filter(isChanged);
  const values = Object.fromEntries(changed.map((input) => [input.name, input[property(input)]]));
  sessionStorage.setItem(nameOf(form), JSON.stringify({ values }));
});

document.addEventListener("reset", ({ target }) => sessionStorage.removeItem(nameOf(target)));

export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[method=post]")) {
    if (restored.has(form)) continue;
    restored.add(form);
    const { values } = draftOf(form);
    for (const input of inputsOf(form).filter(({ name }) => Object.hasOwn(values, name))) {
      input[property(input)] = values[input.name];
      if (!input.matches("tbody input, .sample *")) input.closest("details:not(.options)")?.toggleAttribute("open", true);
    }
  }
}

// Whether an edit of this request's call has been typed and not sent, on this page or on another.
export function hasEdit(requestId) {
  const draft = JSON.parse(sessionStorage.getItem(`${prefix}edit-${requestId}`));
  return Object.keys(draft?.values ?? {}).length > 0;
}

export function hasText(element) {
  return [...element.querySelectorAll("textarea")].some(isChanged);
}

// The key is the same until the draft is changed or delivered, so that sending it again cannot do a thing twice.
export function keyOf(form) {
  const draft = draftOf(form);
  draft.key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(nameOf(form), JSON.stringify(draft));
  return draft.key;
}
