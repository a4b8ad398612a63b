// Saying what is wrong with a form in its own words, and marking the fields at fault.
//
// An input's `name` is its path in the request, such as `rule.step`. The service names a fault as `path: message`.

import { fill, h } from "../dom.js";

/** Run `submit`. A failure goes to `alert`, until the next try or the next edit. Returns whether it worked. */
export async function submitForm(form, alert, submit) {
  clearFaults(form, alert);
  try {
    await submit();
    return true;
  } catch (error) {
    const faults = error.message.split(/; (?=[\w.]+: )/).map((text) => locate(text, form));
    const lines = faults.map(({ words }) => h("span.line", {}, words));
    fill(alert, lines, error.link);
    const inputs = error.retryable ? [] : faults.flatMap((fault) => fault.inputs);
    for (const input of inputs) {
      input.ariaInvalid = "true";
      input.closest("details")?.setAttribute("open", "");
    }
    inputs[0]?.focus();
    form.addEventListener("input", () => clearFaults(form, alert), { once: true });
    return false;
  }
}

export function clearFaults(form, alert) {
  fill(alert);
  for (const input of form.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

function locate(text, form) {
  const inputs = [...form.querySelectorAll("input[name], select[name]")];
  const label = (input) => input.labels[0].textContent;
  const [, path = "", message] = text.match(/^([\w.]+): (.*)/s) ?? [];
  // The middle of a path may be a model's tag, and its end an index into a list.
  const [first, last] = [path.split(".")[0], path.split(".").at(-1)];
  const [own] = [`${first}.${last}`, first, last].flatMap((name) => inputs.filter((input) => input.name === name));
  if (own) {
    const plain = message.replace(/^Field required/, "is needed").replace(/^(Input|Tuple) should/, "should");
    return { inputs: [own], words: sentence(`${label(own)}${plain === message ? ":" : ""} ${plain}`) };
  }
  const mentioned = text.replace(/“.*”/s, "").split(/\W+/);
  const named = inputs.filter((input) => input.type === "text" && mentioned.includes(label(input)));
  return { inputs: named, words: sentence(text) };
}

const sentence = (text) => (text.endsWith(".") ? text : `${text}.`);
