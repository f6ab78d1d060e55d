// The caches that an isolate keeps from one request to the next. They share one bound on memory. Nothing invalidates
// an entry, so its key must name all that its value is made from.

/** Of the 128 MB that an isolate has. */
export const MAX_CACHED_BYTES = 28_000_000;

/** A larger value would push most of the others out. */
const MAX_VALUE_BYTES = 0.4 * MAX_CACHED_BYTES;

/** What an entry takes besides its key and its value. */
const ENTRY_BYTES = 500;

/** The least recently used first. */
const entries = new Map<string, { value: unknown; bytes: number }>();
let totalBytes = 0;

function forget(key: string): void {
  totalBytes -= entries.get(key)?.bytes ?? 0;
  entries.delete(key);
}

/** No key names the config, so another config starts with empty caches. */
export function clearCaches(): void {
  entries.clear();
  totalBytes = 0;
}

/** Values of one kind, which requests share and so must not change. */
export class IsolateCache<Value> {
  readonly #kind: string;
  readonly #bytesOf: (value: Value) => number;

  constructor(kind: string, bytesOf: (value: Value) => number) {
    this.#kind = kind;
    this.#bytesOf = bytesOf;
  }

  get(name: string): Value | undefined {
    const key = `${this.#kind} ${name}`;
    const entry = entries.get(key);
    if (entry && entries.delete(key)) entries.set(key, entry);
    return entry?.value as Value | undefined;
  }

  set(name: string, value: Value): Value {
    const key = `${this.#kind} ${name}`;
    const bytes = ENTRY_BYTES + key.length + this.#bytesOf(value);
    forget(key);
    if (bytes > MAX_VALUE_BYTES) return value;
    entries.set(key, { value, bytes });
    totalBytes += bytes;
    for (const oldest of entries.keys()) {
      if (totalBytes <= MAX_CACHED_BYTES) break;
      forget(oldest);
    }
    return value;
  }
}
