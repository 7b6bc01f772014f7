// The files of a form. A file input forgets its files whenever more are chosen, so they are kept here.
const attached = new WeakMap();

export const filesOf = (form) => attached.get(form) ?? [];
export const pathOf = (file) => file.webkitRelativePath || file.name;

// A folder is one entry, however many files it has.
export function attach(form, files) {
  attached.set(form, files);
  const entries = [...Map.groupBy(files, (file) => (pathOf(file).includes("/") ? pathOf(file).split("/")[0] : file))].map(([key, own]) => {
    const name = key.name ?? key;
    const remove = Object.assign(document.createElement("button"), { type: "button", textContent: "×" });
    remove.ariaLabel = `Remove ${name}`;
    remove.onclick = () => attach(form, files.filter((other) => !own.includes(other)));
    const label = key.name ?? `${name}/ · ${own.length.toLocaleString("en")} ${own.length === 1 ? "file" : "files"}`;
    const entry = document.createElement("li");
    entry.append(Object.assign(document.createElement("span"), { textContent: label }), remove);
    return entry;
  });
  form.querySelector(".attached")?.replaceChildren(...entries);
  form.dispatchEvent(new Event("attached", { bubbles: true }));
}

// The server leaves these out too, so they need not be sent.
const isHiddenInFolder = (file) => pathOf(file).split("/").slice(1).some((part) => part.startsWith(".") || part === "node_modules");
const isSame = (one, other) => pathOf(one) === pathOf(other) && one.size === other.size && one.lastModified === other.lastModified;

document.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  const before = filesOf(target.form);
  const added = [...target.files].filter((file) => !isHiddenInFolder(file) && !before.some((other) => isSame(file, other)));
  attach(target.form, [...before, ...added]);
  target.value = "";
});

document.addEventListener("reset", ({ target }) => attach(target, []));

export function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: pathOf(file), data: reader.result.split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error("unreadable", { cause: `${file.name} cannot be read. Attach it again.` }));
    reader.readAsDataURL(file);
  });
}
