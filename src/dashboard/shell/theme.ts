import { createStore } from "../store.ts";

const KEY = "tidemark.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export const theme = createStore("");

function apply(): void {
  const chosen = localStorage.getItem(KEY) ?? systemTheme();
  document.documentElement.style.colorScheme = chosen;
  theme.set(chosen);
}

/** Choosing the system's own theme goes back to following it. */
export function toggleTheme(): void {
  const next = theme.get() === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}

system.addEventListener("change", apply);
apply();
