// Requests to the server, with the API key where it wants one.
const KEY = "tokmend-api-key";
const dialog = document.querySelector("dialog");
let asking = null;

export const needsKey = "needsKey" in document.body.dataset;

/** The server answered, and said no. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function askForKey({ refused = false } = {}) {
  sessionStorage.removeItem(KEY);
  asking ??= new Promise((resolve) => {
    const input = dialog.querySelector("input");
    input.value = "";
    dialog.querySelector("[role=alert]").hidden = !refused;
    dialog.onclose = () => {
      if (!input.validity.valid) return dialog.showModal();
      sessionStorage.setItem(KEY, input.value.trim());
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

export async function request(url, options = {}) {
  if (needsKey && !sessionStorage.getItem(KEY)) await askForKey();
  const key = sessionStorage.getItem(KEY);
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const answer = await fetch(url, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running.");
  });
  if (answer.status === 401) {
    if (sessionStorage.getItem(KEY) === key) await askForKey({ refused: true });
    return request(url, options);
  }
  if (answer.ok) return answer;
  const problem = await answer.json().catch(() => ({}));
  throw new Refusal(answer.status, problem.detail ?? `The server answered ${answer.status}.`);
}

export function post(url, body) {
  const headers = { "Content-Type": "application/json" };
  return request(url, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Shows an error in an element, or hides the element where there is none. */
export function tell(element, error) {
  element.hidden = !error;
  element.textContent = error?.message ?? "";
}
