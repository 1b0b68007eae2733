// Requests to the server, with the API key where it wants one.
const KEY = "tokmend-api-key";
const dialog = document.querySelector("dialog");
const input = dialog.querySelector("input");
const needsKey = "needsKey" in document.body.dataset;
let asking = null;
let isSignedOut = false;

export const hasKey = () => Boolean(sessionStorage.getItem(KEY));

/** The server answered, and said no. `problem` is its answer. */
export class Refusal extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `The server answered ${status}.`);
    Object.assign(this, { status, problem });
  }
}

/** True for a fault that may be gone in a moment, such as a server that is restarting. */
export const isPassing = (error) => !(error instanceof Refusal && error.status < 500);

/** Resolves to whether the key changed. The old one stays until the server has taken a new one. */
export function askForKey(error = null) {
  asking ??= new Promise((resolve) => {
    input.value = dialog.returnValue = "";
    tell(dialog.querySelector("[role=alert]"), error);
    dialog.querySelector("#forget-key").hidden = !hasKey();
    dialog.onclose = () => {
      asking = null;
      isSignedOut = needsKey && !hasKey();
      resolve(dialog.returnValue === "changed");
    };
    dialog.showModal();
  });
  return asking;
}

dialog.querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const key = input.value.trim();
  try {
    if ((await send("v1/jobs?limit=1", {}, key)).status === 401) throw refusedKey();
    sessionStorage.setItem(KEY, key);
    dialog.close("changed");
  } catch (error) {
    tell(dialog.querySelector("[role=alert]"), error);
  }
};
dialog.querySelector("#keep-key").onclick = () => dialog.close();
dialog.querySelector("#forget-key").onclick = () => {
  signOut();
  dialog.close("changed");
};

function signOut() {
  sessionStorage.removeItem(KEY);
  dispatchEvent(new Event("signout"));
}

const refusedKey = () => new Error("The server refused that key.");

function send(url, options, key) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  return fetch(url, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running.");
  });
}

export async function request(url, options = {}) {
  if (needsKey && !hasKey() && (isSignedOut || !(await askForKey()))) {
    throw new Refusal(401, { detail: "You are signed out. Press “API key” to sign in." });
  }
  const key = sessionStorage.getItem(KEY);
  const answer = await send(url, options, key);
  if (answer.status === 401 && key !== sessionStorage.getItem(KEY)) return request(url, options);
  if (answer.status === 401) {
    signOut();
    // What was asked under the old key is not asked again under another.
    if (await askForKey(key && refusedKey())) dispatchEvent(new Event("signin"));
    throw new Refusal(401, { detail: "You are signed out. Press “API key” to sign in." });
  }
  if (answer.ok) return answer;
  throw new Refusal(answer.status, await answer.json().catch(() => ({})));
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
