// Short messages at the foot of the window.
const notices = document.getElementById("notices");
const connection = Object.assign(document.createElement("p"), { className: "waiting" });

// It stays until it is dismissed, since it says why something did not happen.
export function notify(text) {
  const notice = Object.assign(document.createElement("p"), { textContent: text });
  const dismiss = Object.assign(document.createElement("button"), { textContent: "OK", onclick: () => notice.remove() });
  notice.append(dismiss);
  notices.append(notice);
}

export function showConnection(trouble) {
  if (trouble === connection.textContent) return;
  connection.textContent = trouble;
  if (trouble) notices.append(connection);
  else connection.remove();
}
