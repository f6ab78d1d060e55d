import { createStore } from "./store.ts";

// The whole address is in the hash, as `#/loop/eth/risk?range=90d`, so that a static host needs no rewrite rule.

export interface Route {
  path: string[];
  query: URLSearchParams;
}

/** Null, undefined and "" leave a parameter out. */
export type Query = Record<string, string | number | readonly string[] | null | undefined>;

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query.join("?")) };
}

const route = createStore(currentRoute());
addEventListener("hashchange", () => route.set(currentRoute()));

export const useRoute = route.use;

/** `path?query`, for links and for requests. */
export function withQuery(path: string, query: Query = {}, base?: URLSearchParams): string {
  const parameters = new URLSearchParams(base);
  for (const [name, value] of Object.entries(query)) {
    parameters.delete(name);
    for (const one of [value ?? []].flat()) if (one !== "") parameters.append(name, String(one));
  }
  return parameters.size > 0 ? `${path}?${String(parameters).replaceAll("%3A", ":")}` : path;
}

export function href(path: readonly string[], query?: Query, base?: URLSearchParams): string {
  return withQuery(`#/${path.map(encodeURIComponent).join("/")}`, query, base);
}

const sorted = (query: URLSearchParams): string => String([...query].toSorted(([a], [b]) => a.localeCompare(b)));

/** Changes some parameters of the address. Back undoes each change, unless it is to `replace` the last. */
export function setQuery(changes: Query, { replace = false } = {}): void {
  const { path, query } = route.get();
  const address = href(path, changes, query);
  if (sorted(new URLSearchParams(address.split("?")[1])) === sorted(query)) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  route.set(currentRoute());
}
