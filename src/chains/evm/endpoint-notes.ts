import type { Endpoint } from "./rpc/endpoint.ts";

/** How far the search for one deployment has got. A step on the Free plan is too short for a whole search. */
export interface SearchProgress {
  latest: number;
  /** What each probe so far has answered. Null where the node lacks the state. */
  answers: Map<string, boolean | null>;
  result?: number | null;
}

/** What calls and searches for deployments have shown of an endpoint. It outlives a step, but not a cycle. */
interface EndpointNotes {
  /** Whether calls can name their block by its hash. Undefined until one has been tried. */
  takesHashes?: boolean;
  searches: Map<string, SearchProgress>;
}

const notes = new WeakMap<Endpoint, EndpointNotes>();

export function notesOn(endpoint: Endpoint): EndpointNotes {
  const own = notes.get(endpoint) ?? { searches: new Map() };
  notes.set(endpoint, own);
  return own;
}

export function clearNotes(endpoints: readonly Endpoint[]): void {
  for (const endpoint of endpoints) notes.delete(endpoint);
}
