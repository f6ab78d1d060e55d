import { attempt } from "es-toolkit";

/** A browser that blocks cookies throws on any use of its storage. The choice then lasts as long as the page. */
export function storedItem(area: "localStorage" | "sessionStorage", name: string) {
  const key = `tidemark.${name}`;
  let [, value] = attempt(() => window[area].getItem(key));
  return {
    get: (): string | null => value,
    set(next: string | null): void {
      value = next;
      attempt(() => (next === null ? window[area].removeItem(key) : window[area].setItem(key, next)));
    },
  };
}
