// The list of filters: one page at a time, so that its cost does not grow with their number.

import { filterPath, get } from "./api.js";
import { button, enable, fill, h } from "./dom.js";
import { outline, plural } from "./format.js";
import { MOST_COMPARED } from "./pages/compare.js";
import { poll, refresh } from "./poll.js";
import { filterLink, linkTo } from "./routes.js";
import { badge } from "./states.js";

const PAGE_SIZE = 20;

export class FilterList {
  #element;
  #rows = new Map();
  #shown = [];
  #prefix = "";
  #earlier = []; // The `after` of each page from the second to this one.
  #next = null;

  #items = h("ul.filters");
  #note = h("p.note");
  #full = h("p.note", { role: "status" });
  #total = h("span.note");
  #back = button("", "Previous", () => this.#turn(this.#earlier.slice(0, -1)));
  #on = button("", "Next", () => this.#turn([...this.#earlier, this.#next]));
  #pager = h("div.row", { hidden: true }, this.#back, this.#on);

  constructor(element, onCreate) {
    this.#element = element;
    const search = h("input", {
      type: "search",
      placeholder: "Name starts with…",
      "aria-label": "Find a filter by the start of its name",
      autocapitalize: "off",
      maxlength: 1024,
      oninput: () => this.#turn([], search.value.trim()),
    });
    const head = h("div.row", {}, h("h2", {}, "Filters ", this.#total), button(".primary", "New filter", onCreate));
    fill(element, head, search, this.#items, this.#note, this.#full, this.#pager);
  }

  /** Keep the list current. `onAnswer` gets null after each answer, and the error after each failure. */
  follow(onAnswer) {
    poll(new AbortController().signal, 1000, async () => {
      await this.#load().catch((error) => {
        onAnswer(error);
        throw error;
      });
      onAnswer(null);
      if (!this.#element.hidden) await this.#loadStates();
    });
  }

  /** Mark the filters that are in view. */
  mark(names) {
    this.#shown = names;
    const isFull = names.length >= MOST_COMPARED;
    fill(this.#full, isFull && `At most ${MOST_COMPARED} can be compared: untick one to add another.`);
    for (const [name, { link, box }] of this.#rows) {
      box.checked = names.includes(name);
      box.disabled = !box.checked && isFull;
      link.ariaCurrent = box.checked ? "true" : null;
    }
  }

  #turn(earlier, prefix = this.#prefix) {
    [this.#earlier, this.#prefix] = [earlier, prefix];
    enable(this.#on, false);
    refresh();
  }

  #page(query) {
    return get("v1/filters", { limit: PAGE_SIZE, after: this.#earlier.at(-1) ?? justBefore(this.#prefix), ...query });
  }

  async #load() {
    const [earlier, prefix] = [this.#earlier, this.#prefix];
    const page = await this.#page();
    if (earlier !== this.#earlier) return this.#load();

    const found = [...page.filters, ...page.damaged.map((name) => ({ name }))];
    const wanted = found.filter(({ name }) => name.startsWith(prefix));
    this.#next = wanted.length === found.length ? page.next : null;
    this.#draw(wanted);
    enable(this.#back, earlier.length);
    enable(this.#on, this.#next);
    this.#pager.hidden = !earlier.length && !this.#next;
    fill(this.#total, page.total ? page.total.toLocaleString("en-US") : "");
    const none = page.total ? `No more of the ${plural(page.total, "filter")} match.` : "None yet.";
    fill(this.#note, wanted.length ? wanted.length > 1 && "Tick several to compare them." : none);
  }

  #draw(infos) {
    const old = this.#rows;
    this.#rows = new Map(infos.map(({ name }) => [name, old.get(name) ?? this.#row(name)]));
    for (const [name, { item }] of old) if (!this.#rows.has(name)) item.remove();
    // Rows that stay are not moved, since that would take the keyboard's focus from them.
    infos.forEach((info, index) => {
      const row = this.#rows.get(info.name);
      if (this.#items.children[index] !== row.item)
        this.#items.insertBefore(row.item, this.#items.children[index] ?? null);
      if (info.config) fill(row.facts, outline(info.config));
      else fill(row.state, badge("damaged"));
    });
    this.mark(this.#shown);
  }

  #row(name) {
    const [facts, state] = [h("small"), h("span")];
    const link = h("a", { href: filterLink(name) }, h("strong", { title: name }, name), facts, state);
    const box = h("input", { type: "checkbox", "aria-label": `Compare ${name}`, onchange: () => this.#toggle(name) });
    return { item: h("li", {}, h("label", {}, box), link), link, box, facts, state };
  }

  #toggle(name) {
    const shown = this.#shown;
    const names = shown.includes(name) ? shown.filter((other) => other !== name) : [...shown, name];
    location.hash = linkTo(names);
  }

  /** Asked for apart, since the service may first have to load the filters. */
  async #loadStates() {
    const { filters } = await this.#page({ states: true });
    for (const { name, epoch, state } of filters) {
      const row = this.#rows.get(name);
      if (row && row.damagedEpoch !== epoch) fill(row.state, state && badge(state));
    }
    // A listing does not say why a state is missing, so each turn asks about one.
    const unknown = filters.find(({ name, epoch, state }) => !state && this.#rows.get(name)?.damagedEpoch !== epoch);
    const problem = unknown && (await get(filterPath(unknown.name, "/report")).catch((error) => error));
    const row = problem?.code === "corrupt_filter" && this.#rows.get(unknown.name);
    if (row) fill(Object.assign(row, { damagedEpoch: unknown.epoch }).state, badge("damaged"));
  }
}

/** An `after` from which the page starts at the first name with this prefix: "~" sorts after all of a name's characters. */
function justBefore(prefix) {
  return prefix && `${prefix.slice(0, -1)}${String.fromCharCode(prefix.charCodeAt(prefix.length - 1) - 1)}~`;
}
