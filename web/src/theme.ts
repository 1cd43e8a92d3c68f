// Light or dark: as the system has it, until the reader chooses.
import { button } from "./dom";

const root = document.documentElement;
const changes = new EventTarget();

function choose(isDark: boolean): void {
  root.dataset.theme = isDark ? "dark" : "light";
  changes.dispatchEvent(new Event("change"));
}

export function themeSwitch(): HTMLElement {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => root.dataset.theme === "dark";
  const control = button("", () => choose(!isDark()));
  control.className = "theme";
  changes.addEventListener("change", () => {
    control.textContent = isDark() ? "Light" : "Dark";
  });
  system.addEventListener("change", () => choose(system.matches));
  choose(system.matches);
  return control;
}

export function onThemeChange(act: () => void, signal: AbortSignal): void {
  changes.addEventListener("change", act, { signal });
}

/** A colour of the style sheet, for a canvas. */
export function colourOf(name: string): string {
  return getComputedStyle(root).getPropertyValue(`--${name}`);
}
