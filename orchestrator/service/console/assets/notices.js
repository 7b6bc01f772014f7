// Short messages at the foot of the window.
const FADE_MS = 6000;
const NEXT = "planact-notice";
const notices = document.getElementById("notices");
const connection = Object.assign(document.createElement("p"), { className: "waiting" });

// A notice that says why something did not happen stays until it is dismissed.
export function notify(text, { fades = false } = {}) {
  const notice = Object.assign(document.createElement("p"), { textContent: text });
  const dismiss = Object.assign(document.createElement("button"), { textContent: "OK", onclick: () => notice.remove() });
  notice.append(dismiss);
  notices.append(notice);
  if (fades) setTimeout(() => notice.remove(), FADE_MS);
}

export function showConnection(trouble) {
  if (trouble === connection.textContent) return;
  connection.textContent = trouble;
  if (trouble) notices.append(connection);
  else connection.remove();
}

export const notifyOnNextPage = (text) => sessionStorage.setItem(NEXT, text);

if (sessionStorage.getItem(NEXT)) notify(sessionStorage.getItem(NEXT));
sessionStorage.removeItem(NEXT);
