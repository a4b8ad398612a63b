// One chart: a card with a plot and a legend that reads its values, by pointer or by keyboard.

import { button, fill, h } from "../dom.js";
import { number } from "../format.js";
import { plotOptions } from "./plot.js";

const KEYS = "Arrow keys read values, plus zooms in and Escape zooms out.";

export class Chart {
  #kind;
  #plot = null;
  #shape = "";
  #content = null;
  #columns = [];
  #readouts = new Map();
  #hidden = new Set();
  #zoom = null;
  #subject;
  #bounds = [];

  #zoomOut = button("", "Zoom out", () => (this.#zoomTo(null), this.#area.focus()), { hidden: true });
  /** A place for buttons, in the caption. */
  tools = h("div.switch", {}, this.#zoomOut);
  #legend = h("div.legend");
  #where = h("span.note");
  #empty = h("p.empty");
  #area = h("div.plot", { tabindex: 0, role: "group", onkeydown: (event) => this.#key(event) }, this.#empty);

  /** `kind` is from curves.js. The chart lives until `signal` aborts. */
  constructor(kind, signal) {
    this.#kind = kind;
    this.#area.ariaLabel = `${kind.title}. ${KEYS}`;
    this.#area.addEventListener("dblclick", () => this.#zoomTo(null));
    this.#area.addEventListener("blur", () => this.#plot?.setCursor({ left: -10, top: -10 }));
    const caption = h("figcaption", {}, h("h2", {}, kind.title), h("span.note", {}, kind.about), this.tools);
    this.element = h("figure.card.chart", { "aria-label": kind.title }, caption, this.#area, this.#legend);

    const sizes = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
    sizes.observe(this.#area);
    window.addEventListener("themechange", () => this.#draw(true), { signal });
    signal.addEventListener("abort", () => (sizes.disconnect(), this.#plot?.destroy()));
  }

  show(views, input) {
    this.#content = this.#kind.draw(views, input);
    // A zoom is for the run that it was made on.
    const subject = JSON.stringify([this.#content.unit, views.map(({ info }) => info.epoch)]);
    if (subject !== this.#subject) this.#zoom = null;
    this.#subject = subject;
    this.#draw();
  }

  #draw(anew = false) {
    if (!this.#content) return;
    const { unit, lines, empty } = this.#content;
    const scale = (value) => (this.#kind.log ? Math.log10(value) : value);
    const drawn = (values) =>
      values.map((value) => (value != null && Number.isFinite(scale(value)) ? scale(value) : null));
    this.#columns = lines
      .map((line) => ({ ...line, y: drawn(line.y) }))
      .filter(({ y }) => y.some((value) => value != null))
      .flatMap((line) =>
        line.high
          ? [
              { ...line, y: drawn(line.high), edge: "high" },
              { ...line, edge: "low" },
            ]
          : [line],
      );
    fill(this.#empty, !this.#columns.length && empty);

    const data = this.#columns.length ? uPlot.join(this.#columns.map(({ x, y }) => [x, y])) : null;
    const inZoom = (place) => place >= this.#zoom.min && place <= this.#zoom.max;
    if (this.#zoom && !(data?.[0].filter(inZoom).length > 1)) this.#zoom = null;
    this.#zoomOut.hidden = !this.#zoom;
    this.#bounds = boundsWithoutRunaways(this.#columns);
    const shape = JSON.stringify([
      unit,
      this.#columns.map(({ name, colour, dashed, edge }) => [name, colour, dashed, edge]),
    ]);
    if (anew || shape !== this.#shape) this.#build(data, unit);
    this.#shape = shape;
    this.#plot?.batch(() => {
      this.#plot.setData(data);
      if (this.#zoom) this.#plot.setScale("x", this.#zoom);
    });
    this.#read();
  }

  #build(data, unit) {
    this.#plot?.destroy();
    const options = plotOptions(this.#columns, { ...this.#kind, unit, fit: (...range) => this.#fit(...range) });
    this.#columns.forEach(({ name }, index) => (options.series[index + 1].show = !this.#hidden.has(name)));
    const selected = (plot) => {
      const { left, width } = plot.select;
      const range = { min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") };
      plot.setSelect({ width: 0, height: 0 }, false);
      if (width) this.#zoomTo(range);
    };
    const hooks = { setCursor: [() => this.#read()], setSelect: [selected] };
    this.#plot = data && new uPlot({ ...options, ...this.#size(), hooks }, data, this.#area);
    this.#area.tabIndex = data ? 0 : -1;

    const firsts = this.#columns.filter(({ name }, index) => this.#columns.findIndex((c) => c.name === name) === index);
    this.#readouts = new Map(firsts.map(({ name }) => [name, h("b")]));
    this.#legend.replaceChildren(...firsts.map((column) => this.#entry(column)), this.#where);
  }

  /** The range of y to show, of the range that the visible points have. */
  #fit(low, high) {
    const [least = low, most = high] = this.#bounds;
    return low != null && low <= most && high >= least ? [Math.max(low, least), Math.min(high, most)] : [low, high];
  }

  #entry({ name, colour, dashed, edge }) {
    const swatch = h(`i.swatch${edge ? ".band" : dashed ? ".dashed" : ""}`);
    swatch.style.color = `var(--${colour})`;
    const toggle = () => {
      if (!this.#hidden.delete(name)) this.#hidden.add(name);
      const show = !this.#hidden.has(name);
      entry.ariaPressed = show;
      this.#columns.forEach((column, index) => column.name === name && this.#plot.setSeries(index + 1, { show }));
    };
    const content = [swatch, h("span", {}, name), this.#readouts.get(name)];
    const entry = button("", content, toggle, { "aria-pressed": String(!this.#hidden.has(name)) });
    return entry;
  }

  /** Put the values at the cursor in the legend. */
  #read() {
    const at = this.#plot?.cursor.left >= 0 ? this.#plot.data[0][this.#plot.cursor.idx] : null;
    fill(this.#where, at != null && `${this.#content.unit}: ${number(at)}`);
    for (const [name, readout] of this.#readouts) {
      const own = this.#columns.filter((column) => column.name === name);
      const isBand = own.every(({ edge }) => edge);
      const shown = isBand ? own.toReversed() : own.filter(({ edge }) => !edge);
      const values = at == null ? [] : shown.map((column) => this.#valueAt(column, at));
      fill(readout, values.join(isBand ? " to " : " / "));
    }
  }

  #valueAt({ x, y }, at) {
    const value = at < x[0] ? null : y[x.findIndex((place) => place >= at)];
    return this.#kind.format(value != null && this.#kind.log ? 10 ** value : value);
  }

  #key(event) {
    const plot = this.#plot;
    if (!plot || event.ctrlKey || event.metaKey || event.altKey) return;
    const [first, last] = plot.series[0].idxs;
    const here = plot.cursor.left >= 0 ? plot.cursor.idx : last;
    // At least a pixel, or the cursor would land on the point that it left.
    const stride = Math.ceil((last - first) / (event.shiftKey ? 10 : plot.rect.width));
    const to = { ArrowLeft: here - stride, ArrowRight: here + stride, Home: first, End: last }[event.key];
    const place = plot.data[0][Math.min(Math.max(to ?? here, first), last)];
    const { min, max } = plot.scales.x;
    if (to != null) plot.setCursor({ left: Math.max(plot.valToPos(place, "x"), 0), top: 1 });
    else if (event.key === "+" && last - first > 4) this.#zoomTo({ min: (min + place) / 2, max: (max + place) / 2 });
    else if (event.key === "Escape") this.#zoomTo(null);
    else return;
    event.preventDefault();
  }

  #zoomTo(range) {
    this.#zoom = range;
    this.#draw();
  }

  #size() {
    return { width: this.#area.clientWidth, height: this.#area.clientHeight };
  }
}

/** `[least, most]` of the points that have not run away, or `[]` if there are none. */
function boundsWithoutRunaways(columns) {
  const tame = columns.flatMap(({ y, ranAway }) => y.filter((value, index) => value != null && !ranAway?.(index)));
  return tame.length ? [tame.reduce((a, b) => Math.min(a, b)), tame.reduce((a, b) => Math.max(a, b))] : [];
}
