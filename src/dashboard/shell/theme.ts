import { storedItem } from "../data/browser-storage.ts";
import { createStore } from "../store.ts";

const saved = storedItem("localStorage", "theme");
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export const theme = createStore("");

function apply(): void {
  const chosen = saved.get() ?? systemTheme();
  document.documentElement.style.colorScheme = chosen;
  theme.set(chosen);
}

/** Choosing the system's own theme goes back to following it. */
export function toggleTheme(): void {
  const next = theme.get() === "dark" ? "light" : "dark";
  saved.set(next === systemTheme() ? null : next);
  apply();
}

system.addEventListener("change", apply);
apply();
