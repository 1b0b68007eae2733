// Sends a form as it was typed, and shows each error beside its field.
import { post, request, tell } from "./server.js";

const uploaded = new WeakMap();

/** Uploads the form's files and submits it. Resolves to what it made, or to the first `error`. */
export async function submit(form, button) {
  const status = form.querySelector("[role=status]");
  form.ariaBusy = "true";
  showErrors(form, []);
  try {
    const typed = JSON.parse(button?.dataset.adds ?? "{}");
    for (const input of form.querySelectorAll("[name]")) {
      if (input.required && !input.value.trim()) throw fault(input, "Fill this in.");
    }
    for (const input of form.querySelectorAll("[name]:enabled")) {
      typed[input.name] = [...(typed[input.name] ?? []), ...(await textsOf(input, status))];
    }
    status.textContent = "Submitting…";
    // A form with one field goes straight to the API, which takes it as a plain value.
    const [only] = Object.keys(typed);
    const body = form.dataset.opens ? typed : { [only]: typed[only][0].trim() };
    return await (await post(button?.dataset.posts ?? form.dataset.posts, body)).json();
  } catch (error) {
    const field = error.field ?? (form.dataset.opens ? null : form.querySelector("[name]").name);
    const errors = error.problem?.errors ?? [{ field, message: error.message }];
    // The server deletes an upload that it cannot read, so a refused file is sent anew next time.
    for (const input of form.querySelectorAll("[type=file]")) {
      if (!errors.some(({ field }) => field === input.name)) continue;
      for (const file of input.files) uploaded.delete(file);
    }
    showErrors(form, errors);
    return { error: errors[0].message };
  } finally {
    form.ariaBusy = null;
    status.textContent = "";
  }
}

async function textsOf(input, status) {
  if (input.type === "checkbox") return input.checked ? [input.value] : [];
  if (!input.files) return [input.value];
  const sources = [];
  for (const file of input.files) {
    status.textContent = `Uploading ${file.name}…`;
    try {
      if (!uploaded.has(file)) uploaded.set(file, await upload(file));
    } catch (error) {
      throw fault(input, `${file.name} was not uploaded. ${error.message}`);
    }
    sources.push(uploaded.get(file));
  }
  return sources;
}

/** A server that refuses a body early only cuts the connection, so sizes are checked here. */
async function upload(file) {
  const most = Number(document.body.dataset.uploadBytes);
  if (!file.size) throw new Error("It is empty.");
  if (file.size > most) throw new Error(`The server takes ${most.toLocaleString()} bytes at most.`);
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("It has changed or moved since you chose it. Choose it again.");
  });
  const url = `v1/corpora?name=${encodeURIComponent(file.name)}`;
  const headers = { "Content-Type": "application/octet-stream" };
  return (await (await request(url, { method: "POST", headers, body: file })).json()).source;
}

const fault = (input, message) => Object.assign(new Error(message), { field: input.name });

function showErrors(form, errors) {
  const general = form.querySelector(":scope > [role=alert]");
  for (const place of form.querySelectorAll("[role=alert]")) tell(place, null);
  for (const input of form.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  for (const error of errors) {
    const place = error.field && form.querySelector(`#${CSS.escape(error.field)}-error`);
    tell(place || general, error);
  }
  revealError(form);
}

// Enter starts only what takes seconds. For longer work it leads to the button, which says what.
addEventListener("keydown", (event) => {
  const form = event.target.matches?.("[data-opens] input:not([type=file])") && event.target.form;
  if (!form || event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  const quick = form.querySelector("[data-quick]");
  if (quick) form.requestSubmit(quick);
  else form.querySelector("button.primary").focus();
});

// Text that is chosen now takes the place of the earlier run's, which can be ticked again.
addEventListener("change", ({ target }) => {
  const field = target.closest(".field:is(.source, .sources)");
  if (!field || target.type === "checkbox" || !target.value || field.dataset.replaced) return;
  field.dataset.replaced = "true";
  for (const kept of field.querySelectorAll(".kept input")) kept.checked = false;
});

// An error is about what was sent, so it goes once its field is edited.
addEventListener("input", ({ target }) => {
  const field = target.closest(".field:has(.error)");
  if (!field) return;
  tell(field.querySelector(".error"), null);
  field.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
});

/** Unfolds the fields that have errors, and brings the first into view. */
export function revealError(within) {
  const shown = [...within.querySelectorAll("form [role=alert]:not([hidden])")];
  for (const message of shown.reverse()) {
    const field = message.closest(".field");
    const input = field?.querySelector("[id][name]");
    message.closest("details")?.setAttribute("open", "");
    input?.setAttribute("aria-invalid", "true");
    input?.focus({ preventScroll: true });
    (field ?? message).scrollIntoView({ block: "center" });
  }
}
