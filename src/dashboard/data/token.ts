import { createStore } from "../store.ts";
import { storedItem } from "./browser-storage.ts";

const saved = storedItem("sessionStorage", "token");

/** Kept for this tab alone, and sent only with requests that are marked private. */
export const credentials = createStore<{ token: string | null; refusal?: string }>({
  token: saved.get(),
});

export function signIn(token: string): void {
  saved.set(token);
  credentials.set({ token });
}

export function signOut(refusal?: string): void {
  saved.set(null);
  credentials.set({ token: null, refusal });
}
