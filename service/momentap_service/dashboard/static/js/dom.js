// Building elements. Strings always become text nodes, so nothing from a user or the server is ever markup.

const FAILURE_SHOWN_MS = 15_000;

/** `h("a.card", {href, onclick}, "text", child)`. Attributes and children that are null or false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/** Replace an element's children, unless they already look so: that keeps a selection and spares screen readers. */
export function fill(element, ...children) {
  const nodes = children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
  const old = element.childNodes;
  const isText = (node) => !node.querySelector?.("input, select, button") && !node.matches?.("button");
  const same = nodes.length === old.length && nodes.every((node, i) => isText(node) && node.isEqualNode(old[i]));
  if (!same) element.replaceChildren(...nodes);
}

export function button(selector, label, action, attributes = {}) {
  const onclick = (event) => event.currentTarget.ariaDisabled || action();
  return h(`button${selector}`, { type: "button", onclick, ...attributes }, label);
}

/** Turn a button on or off. Unlike `disabled`, this leaves it the keyboard's focus. */
export function enable(element, isOn) {
  element.ariaDisabled = isOn ? null : "true";
}

/** A select of `[value, label]` pairs. */
export function select(options, attributes = {}) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value }, label)),
  );
}

/** A place for an error's text, which takes no room while it is empty. */
export function alertBox() {
  return h("p.alert", { role: "alert" });
}

/** Run `action`, and put its failure, if any, in `alert` for long enough to be read. */
export async function attempt(alert, action) {
  fill(alert);
  try {
    await action();
  } catch (error) {
    const words = h("span", {}, error.message);
    alert.replaceChildren(words);
    setTimeout(() => words.remove(), FAILURE_SHOWN_MS);
  }
}
