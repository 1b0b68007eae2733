// <token-list>: searches the rows of the JSON that it holds, and shows them a page at a time.
customElements.define("token-list", class extends HTMLElement {
  static PAGE = 10;

  connectedCallback() {
    this.tokens = JSON.parse(this.querySelector("script").textContent)
      .map(([id, text, kind, count, pieces]) => ({ id, text, kind, count, pieces }))
      .sort((a, b) => b.count - a.count || a.id - b.id);
    this.search = this.querySelector("input");
    this.more = this.querySelector("button");
    this.search.oninput = () => this.show(this.constructor.PAGE);
    this.more.onclick = () => this.show(this.limit * 4);
    this.search.oninput();
  }

  show(limit) {
    this.limit = limit;
    const fold = (text) => text.normalize("NFC").toLowerCase();
    const query = fold(this.search.value.trim());
    const found = this.tokens.filter(
      ({ id, text, kind }) => fold(text).includes(query) || `${id}` === query || kind === query,
    );
    const shown = found.slice(0, limit);
    const rows = document.createDocumentFragment();
    for (const token of shown) rows.append(this.row(token));
    this.querySelector("tbody").replaceChildren(rows);
    this.querySelector("output").textContent =
      `Showing ${shown.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}`;
    this.more.hidden = shown.length === found.length;
  }

  row({ id, text, kind, count, pieces }) {
    const row = document.createElement("tr");
    const chip = Object.assign(document.createElement("bdi"), { className: "chip c0" });
    chip.textContent = text;
    chip.classList.toggle("mark", /^\p{M}/u.test(text));
    for (const cell of [chip, id, kind, count.toLocaleString("en"), pieces]) {
      row.insertCell().append(cell);
    }
    return row;
  }
});
