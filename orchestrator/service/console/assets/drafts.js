// What a person has typed or ticked and not yet sent survives a reload.
const restored = new WeakSet();

const nameOf = (form) => `planact ${location.pathname} ${form.id}`;
const draftOf = (form) => JSON.parse(sessionStorage.getItem(nameOf(form))) ?? { values: {} };
const inputsOf = (form) => [...form.querySelectorAll("textarea, select, input:not([type=hidden], [type=file])")];
const property = (input) => (input.type === "checkbox" ? "checked" : "value");

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.method !== "post") return;
  const values = Object.fromEntries(inputsOf(form).map((input) => [input.name, input[property(input)]]));
  sessionStorage.setItem(nameOf(form), JSON.stringify({ values }));
});

export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[method=post]")) {
    if (restored.has(form)) continue;
    restored.add(form);
    const { values } = draftOf(form);
    for (const input of inputsOf(form)) if (Object.hasOwn(values, input.name)) input[property(input)] = values[input.name];
    if (Object.keys(values).length) form.closest("details")?.toggleAttribute("open", true);
  }
}

// The same until the draft is changed or delivered, so that sending it again cannot do a thing twice.
export function keyOf(form) {
  const draft = draftOf(form);
  draft.key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(nameOf(form), JSON.stringify(draft));
  return draft.key;
}

export function dropDraft(form) {
  sessionStorage.removeItem(nameOf(form));
  form.reset();
}
