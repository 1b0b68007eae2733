// From a form's fields to a request.
import { post, request, tell } from "./server.js";

/** Uploads the form's files, submits it, and opens what it made. True if that went well. */
export async function submit(form, button) {
  if (form.ariaBusy) return false;
  const [alert, status] = form.querySelectorAll("[role=alert], [role=status]");
  const { posts, opens } = form.dataset;
  form.ariaBusy = "true";
  tell(alert, null);
  try {
    const body = JSON.parse(button?.dataset.adds ?? "{}");
    for (const input of form.querySelectorAll("[data-kind]")) {
      const value = await valueOf(input, status);
      if (Array.isArray(value)) body[input.name] = [...(body[input.name] ?? []), ...value];
      else if (value !== undefined) body[input.name] = value;
    }
    status.textContent = "Submitting…";
    const made = await (await post(posts, body)).json();
    if (opens) location.hash = `#/${opens}/${made.id}`;
    return true;
  } catch (error) {
    tell(alert, error);
    return false;
  } finally {
    form.ariaBusy = null;
    status.textContent = "";
  }
}

/** Undefined for a field that was left alone, so that the server's default applies. */
async function valueOf(input, status) {
  const { kind } = input.dataset;
  const text = input.value.trim();
  if (kind === "boolean") return input.checked || undefined;
  if (!text) return undefined;
  if (input.files) {
    const sources = [];
    for (const file of input.files) {
      status.textContent = `Uploading ${file.name}…`;
      sources.push(await upload(file));
    }
    return kind === "source" ? sources[0] : sources;
  }
  if (kind === "sources") return [text];
  if (kind === "array") return text.replace(/\s*,\s*/g, input.list ? "," : " ").trim().split(/\s+/);
  return input.type === "number" ? input.valueAsNumber : text;
}

async function upload(file) {
  const url = `v1/corpora?name=${encodeURIComponent(file.name)}`;
  const headers = { "Content-Type": "application/octet-stream" };
  return (await (await request(url, { method: "POST", headers, body: file })).json()).source;
}
