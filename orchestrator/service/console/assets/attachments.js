// The files of a form. A file input forgets its files whenever more are chosen, so they are kept here.
const attached = new WeakMap();

export const filesOf = (form) => attached.get(form) ?? [];

function show(form, files) {
  attached.set(form, files);
  const entries = files.map((file) => {
    const remove = Object.assign(document.createElement("button"), { type: "button", textContent: "×" });
    remove.ariaLabel = `Remove ${file.name}`;
    remove.onclick = () => show(form, files.filter((other) => other !== file));
    const entry = document.createElement("li");
    entry.append(Object.assign(document.createElement("span"), { textContent: file.name }), remove);
    return entry;
  });
  form.querySelector(".attached")?.replaceChildren(...entries);
}

document.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  const isSame = (one, other) => ["name", "size", "lastModified"].every((part) => one[part] === other[part]);
  const added = [...target.files].filter((file) => !filesOf(target.form).some((other) => isSame(file, other)));
  show(target.form, [...filesOf(target.form), ...added]);
  target.value = "";
});

document.addEventListener("reset", ({ target }) => show(target, []));

export function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error("unreadable", { cause: `${file.name} cannot be read. Attach it again.` }));
    reader.readAsDataURL(file);
  });
}
