// Shows the view that the address names, and keeps it up to date while its work goes on.
import { revealError, submit } from "./forms.js";
import "./playground.js";
import { askForKey, hasKey, isPassing, request, tell } from "./server.js";

const POLL_MS = 1000;
const KEY_CHECK_MS = 3000;
// Only the server's own views may become the page, never a file that a job made.
const VIEW = /^#\/((jobs|batches|review|uploads)(\/\w+)?(\?.*)?)$/;
const main = document.querySelector("main");
const alert = document.querySelector("#alert");
const news = document.querySelector("#news");
const team = document.querySelector("#team");
const rendered = new WeakMap();
// A form that has not been sent outlives its view, with its chosen files and its errors.
const unsent = new Map();
// So do the ticks in a ranking, by its view.
const ticks = new Map();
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
  isAway = failed && isPassing(result);
  if (view !== shown) main.replaceChildren();
  if (!failed) {
    patch(result, ticks.get(view) ?? []);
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
function patch(html, ticked) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const focused = document.activeElement;
  const sections = [...template.content.children].map((fresh) => {
    const old = document.getElementById(fresh.id);
    const source = fresh.outerHTML;
    rendered.set(fresh, source);
    if (fresh.matches("[data-opens]")) return unsent.get(source) ?? unsent.set(source, fresh).get(source);
    return old && rendered.get(old) === source ? old : fresh;
  });
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  for (const old of [...main.children]) if (!sections.includes(old)) old.remove();
  sections.forEach((section, index) => {
    if (main.children[index] !== section) main.insertBefore(section, main.children[index] ?? null);
  });
  main.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  for (const box of main.querySelectorAll("[data-goes] [type=checkbox]")) {
    box.checked = ticked.includes(box.value);
  }
  for (const time of main.querySelectorAll("time")) showLocally(time);
  if (!focused.isConnected) focus(document.getElementById(focused.id) ?? main.querySelector("h1"));
}

function arrive(tab) {
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · tokmend`;
  for (const link of document.querySelectorAll("[data-tab]")) {
    link.ariaCurrent = link.hash === `#/${tab}` ? "page" : null;
  }
  if (hasKey() && !team.textContent) showTeam();
  scrollTo(0, 0);
  focus(title);
  revealError(main);
}

/** Asking also tells whether the key still holds, in a view that has no other reason to ask. */
async function showTeam() {
  const answer = await request("page/team").then((found) => found.json()).catch(() => null);
  if (answer) team.textContent = answer.team ?? "Operator";
}

/** Drops all that was shown or typed under a key. */
function forget() {
  clearTimeout(timer);
  latest++;
  shown = null;
  unsent.clear();
  ticks.clear();
  for (const part of [main, news, team]) part.replaceChildren();
  news.hidden = true;
  document.title = "tokmend";
  tell(alert, hasKey() ? null : new Error("You are signed out. Press “API key” to sign in."));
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
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const href = URL.createObjectURL(await (await request(link.href)).blob());
    Object.assign(document.createElement("a"), { href, download: link.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } finally {
    link.ariaBusy = null;
  }
}

async function remove({ delete: route, asks, then }) {
  if (!confirm(asks)) return;
  await request(route, { method: "DELETE" });
  if (then) location.replace(then);
  else await refresh();
}

/** Leads from the ticked rows of a ranking to a form that is filled in with them. */
function goOn(form) {
  const ticked = new URLSearchParams(new FormData(form));
  const message = form.querySelector("[role=alert]");
  tell(message, ticked.size ? null : new Error("Tick one row or more first."));
  if (ticked.size) location.hash = `${form.dataset.goes}&${ticked}`;
  else revealError(form);
}

/** Tells how a submission ended to someone who has gone elsewhere while its files were sent. */
function announce(text, label, href, failed) {
  const link = Object.assign(document.createElement("a"), { href, textContent: label });
  news.replaceChildren(`${text} `, link);
  news.classList.toggle("failed", failed);
  news.hidden = false;
}

main.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const { goes, opens } = form.dataset;
  if (goes) return goOn(form);
  if (form.ariaBusy) return;
  const address = location.hash || "#/jobs";
  const { id, error } = await submit(form, event.submitter);
  if (error) {
    if (!form.isConnected) announce(`Nothing was submitted. ${error}`, "Back to the form", address, true);
  } else if (!opens) {
    scrollTo(0, 0);
    refresh();
  } else {
    unsent.delete(rendered.get(form));
    if (!form.isConnected) return announce("It is submitted.", "Open it", `#/${opens}/${id}`, false);
    history.replaceState(null, "", `#/${opens}?from=${id}`); // Back then finds the form filled in.
    location.hash = `#/${opens}/${id}`;
  }
});

main.addEventListener("click", async (event) => {
  const action = event.target.closest("[data-post]");
  const removal = event.target.closest("[data-delete]");
  const link = hasKey() && event.target.closest("a[download]");
  if (!action && !removal && !link) return;
  event.preventDefault();
  if (event.detail > 1) return; // By the second of two clicks, Cancel can stand where Retry did.
  try {
    if (link) await download(link);
    else if (removal) await remove(removal.dataset);
    else await request(action.dataset.post, { method: "POST" });
    tell(alert, null);
  } catch (error) {
    // A job that is running again needs no second retry.
    tell(alert, error.problem?.code === "not-retryable" ? null : error);
  }
  if (action) refresh();
});

main.addEventListener("change", () => {
  ticks.set(shown, [...main.querySelectorAll("[data-goes] :checked")].map((box) => box.value));
});
news.addEventListener("click", () => (news.hidden = true));
document.querySelector("#change-key")?.addEventListener("click", async () => {
  if (!(await askForKey())) return;
  forget();
  refresh();
});
addEventListener("signout", forget);
addEventListener("signin", () => setTimeout(refresh));
setInterval(() => hasKey() && showTeam(), KEY_CHECK_MS);
addEventListener("beforeunload", (event) => {
  if ([...unsent.values()].some((form) => form.ariaBusy)) event.preventDefault();
});
addEventListener("hashchange", refresh);
refresh();
