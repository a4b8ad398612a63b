// The list of filters: one page at a time, so that its cost does not grow with their number.

import { filterPath, get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { outline, plural } from "./format.js";
import { MOST_COMPARED } from "./pages/compare.js";
import { poll, refresh } from "./poll.js";
import { compareLink, filterLink } from "./routes.js";
import { badge } from "./verdict.js";
import { stamp } from "./watch.js";

const PAGE_SIZE = 20;
/** A report makes the service load a resting filter, so each turn asks for only the few that are most out of date. */
const REPORTS_A_TURN = 5;

export class FilterList {
  #rows = new Map();
  #shown = [];
  #prefix = "";
  #earlier = []; // The `after` of each page from the second to this one.
  #next = null;

  #items = h("ul.filters");
  #note = h("p.note");
  #total = h("span.note");
  #back = button("", "Previous", () => this.#turn(this.#earlier.slice(0, -1)));
  #on = button("", "Next", () => this.#turn([...this.#earlier, this.#next]));
  #pager = h("div.row", { hidden: true }, this.#back, this.#on);

  constructor(element, onCreate) {
    const search = h("input", {
      type: "search",
      placeholder: "Name starts with…",
      "aria-label": "Find a filter by the start of its name",
      autocapitalize: "off",
      maxlength: 1024,
      oninput: () => this.#turn([], search.value.trim()),
    });
    const head = h("div.row", {}, h("h2", {}, "Filters ", this.#total), button(".primary", "New filter", onCreate));
    fill(element, head, search, this.#items, this.#note, this.#pager);
  }

  /** Keep the list current. `onAnswer` gets null after each answer, and the error after each failure. */
  follow(onAnswer) {
    poll(new AbortController().signal, 1000, async () => {
      await this.#load().catch((error) => {
        onAnswer(error);
        throw error;
      });
      onAnswer(null);
      await this.#loadStates();
    });
  }

  /** Mark the filters that are in view. */
  mark(names) {
    this.#shown = names;
    for (const [name, { link, box }] of this.#rows) {
      box.checked = names.includes(name);
      box.disabled = !box.checked && names.length >= MOST_COMPARED;
      link.ariaCurrent = box.checked ? "true" : null;
    }
  }

  #turn(earlier, prefix = this.#prefix) {
    [this.#earlier, this.#prefix] = [earlier, prefix];
    this.#on.disabled = true;
    refresh();
  }

  async #load() {
    const [earlier, prefix] = [this.#earlier, this.#prefix];
    const page = await get("v1/filters", { limit: PAGE_SIZE, after: earlier.at(-1) ?? justBefore(prefix) });
    if (earlier !== this.#earlier) return this.#load();

    const found = [...page.filters, ...page.damaged.map((name) => ({ name }))];
    const wanted = found.filter(({ name }) => name.startsWith(prefix));
    this.#next = wanted.length === found.length ? page.next : null;
    this.#draw(wanted);
    this.#back.disabled = !earlier.length;
    this.#on.disabled = !this.#next;
    this.#pager.hidden = this.#back.disabled && this.#on.disabled;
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
      const row = Object.assign(this.#rows.get(info.name), { info });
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
    return { item: h("li", {}, h("label", {}, box), link), link, box, facts, state, seen: null, asked: 0 };
  }

  #toggle(name) {
    const shown = this.#shown;
    const names = shown.includes(name) ? shown.filter((other) => other !== name) : [...shown, name];
    location.hash = names.length === 1 ? filterLink(names[0]) : compareLink(names);
  }

  async #loadStates() {
    const stale = [...this.#rows.values()].filter(({ info, seen }) => info.config && seen !== stamp(info));
    for (const row of stale.sort((a, b) => a.asked - b.asked).slice(0, REPORTS_A_TURN)) {
      const { info } = row;
      row.asked = performance.now();
      try {
        const { state, position } = info.position
          ? await get(filterPath(info.name, "/report"))
          : { ...info, state: "idle" };
        fill(row.state, badge(state));
        row.seen = stamp({ ...info, position }); // Another replica's report may be behind.
      } catch (error) {
        if (error.retryable) return;
        fill(row.state, error.code === "corrupt_filter" && badge("damaged"));
        row.seen = stamp(info);
      }
    }
  }
}

/** An `after` from which the page starts at the first name with this prefix: "~" sorts after all of a name's characters. */
function justBefore(prefix) {
  return prefix && `${prefix.slice(0, -1)}${String.fromCharCode(prefix.charCodeAt(prefix.length - 1) - 1)}~`;
}
