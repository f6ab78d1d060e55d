import { createStore } from "../store.ts";

const KEY = "tidemark.token";

/** Kept for this tab alone, and sent only with requests that are marked private. */
export const credentials = createStore<{ token: string | null; refusal?: string }>({
  token: sessionStorage.getItem(KEY),
});

export function signIn(token: string): void {
  sessionStorage.setItem(KEY, token);
  credentials.set({ token });
}

export function signOut(refusal?: string): void {
  sessionStorage.removeItem(KEY);
  credentials.set({ token: null, refusal });
}
