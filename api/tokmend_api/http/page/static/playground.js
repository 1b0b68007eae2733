// <token-playground>: shows the server's view of what is typed, with one request at a time.
import { post, tell } from "./server.js";

customElements.define("token-playground", class extends HTMLElement {
  connectedCallback() {
    this.input = this.querySelector("textarea");
    this.input.oninput = () => this.update();
    this.update();
  }

  async update() {
    if (this.ariaBusy) return;
    const text = this.input.value;
    const alert = this.querySelector("[role=alert]");
    this.ariaBusy = "true";
    try {
      const answer = await post(this.dataset.route, { text });
      this.querySelector(".pair").innerHTML = await answer.text();
      tell(alert, null);
    } catch (error) {
      tell(alert, error);
    }
    this.ariaBusy = null;
    if (this.input.value !== text) this.update();
  }
});
