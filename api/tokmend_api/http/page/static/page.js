// Shows the view that the address names, and keeps it up to date while its work goes on.
import { submit } from "./forms.js";
import "./playground.js";
import { askForKey, needsKey, Refusal, request, tell } from "./server.js";

const POLL_MS = 1000;
// Only the server's own views may become the page, never a file that a job made.
const VIEW = /^#\/((jobs|batches)(\/\w+|\?after=\w+)?)$/;
const main = document.querySelector("main");
const alert = document.querySelector("#alert");
const rendered = new WeakMap();
let shown, timer;
let latest = 0;
let isAway = false;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const [, view, tab] = location.hash.match(VIEW) ?? [null, "jobs", "jobs"];
  const result = await request(`page/${view}`).then((answer) => answer.text()).catch((e) => e);
  if (turn !== latest) return;
  const failed = result instanceof Error;
  if (failed || isAway || view !== shown) tell(alert, failed ? result : null);
  isAway = failed && !(result instanceof Refusal && result.status < 500);
  if (view !== shown) main.replaceChildren();
  if (!failed) {
    patch(result);
    if (view !== shown) arrive(tab);
  }
  shown = failed && view !== shown ? null : view;
  if (isAway || (!failed && main.querySelector("[data-live]"))) timer = setTimeout(poll, POLL_MS);
}

function poll() {
  if (document.hidden) timer = setTimeout(poll, POLL_MS);
  else refresh();
}

/** Replaces only the sections that changed, so that typing, scrolling and focus survive. */
function patch(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const focused = document.activeElement;
  const sections = [...template.content.children].map((fresh) => {
    const old = document.getElementById(fresh.id);
    const source = fresh.outerHTML;
    rendered.set(fresh, source);
    return old && rendered.get(old) === source ? old : fresh;
  });
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  for (const old of [...main.children]) if (!sections.includes(old)) old.remove();
  sections.forEach((section, index) => {
    if (main.children[index] !== section) main.insertBefore(section, main.children[index] ?? null);
  });
  main.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  for (const time of main.querySelectorAll("time")) showLocally(time);
  if (!focused.isConnected) focus(document.getElementById(focused.id) ?? main.querySelector("h1"));
}

function arrive(tab) {
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · tokmend`;
  for (const link of document.querySelectorAll("[data-tab]")) {
    link.ariaCurrent = link.hash === `#/${tab}` ? "page" : null;
  }
  scrollTo(0, 0);
  focus(title);
}

function focus(element) {
  if (element.matches("h1")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

function showLocally(time) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  time.textContent = new Date(time.dateTime).toLocaleString(undefined, style);
}

/** A plain link cannot send the key. */
async function download(link) {
  const href = URL.createObjectURL(await (await request(link.href)).blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

main.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await submit(event.target, event.submitter)) || event.target.dataset.opens) return;
  scrollTo(0, 0);
  refresh();
});

main.addEventListener("click", async (event) => {
  const action = event.target.closest("[data-post]");
  const link = needsKey && event.target.closest("a[download]");
  if (!action && !link) return;
  event.preventDefault();
  try {
    await (link ? download(link) : request(action.dataset.post, { method: "POST" }));
    tell(alert, null);
  } catch (error) {
    tell(alert, error);
  }
  if (action) refresh();
});

document.querySelector("#forget-key")?.addEventListener("click", () => askForKey().then(refresh));
addEventListener("hashchange", refresh);
refresh();
