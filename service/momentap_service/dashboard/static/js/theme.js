// Light or dark: the system's choice, until the visitor makes one.

import { recall, remember } from "./storage.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const inks = new Map();
let chosen = recall("localStorage", "momentap-theme");

export const theme = () => chosen ?? (system.matches ? "dark" : "light");

export function switchTheme() {
  chosen = theme() === "dark" ? "light" : "dark";
  remember("localStorage", "momentap-theme", chosen);
  apply();
}

/** The present value of a colour in base.css, for a canvas, which cannot read CSS variables. */
export function ink(name) {
  if (!inks.has(name)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    inks.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return inks.get(name);
}

function apply() {
  document.documentElement.style.colorScheme = theme();
  inks.clear();
  window.dispatchEvent(new Event("themechange"));
}

system.addEventListener("change", apply);
apply();
