// <token-playground>: shows the server's view of what is typed, with one request at a time.
import { isPassing, post, tell } from "./server.js";

const RETRY_MS = 1000;

customElements.define("token-playground", class extends HTMLElement {
  connectedCallback() {
    this.input = this.querySelector("textarea");
    this.input.oninput = () => this.update();
    this.update();
  }

  async update() {
    if (this.ariaBusy || !this.isConnected) return;
    clearTimeout(this.retry);
    const text = this.input.value;
    const alert = this.querySelector("[role=alert]");
    this.ariaBusy = "true";
    try {
      const answer = await post(this.dataset.route, { text });
      this.querySelector(".pair").innerHTML = await answer.text();
      tell(alert, null);
    } catch (error) {
      tell(alert, error);
      if (isPassing(error)) this.retry = setTimeout(() => this.update(), RETRY_MS);
      else this.querySelector(".pair").replaceChildren(); // It is of another text.
    }
    this.ariaBusy = null;
    if (this.input.value !== text) this.update();
  }
});
