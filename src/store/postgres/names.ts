import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";

/** Postgres would cut a longer name without a word, and two names could then be one. */
const MAX_NAME_BYTES = 63;

/** The name that a table, column or index has in Postgres. A long one ends in a hash of the whole. */
export function pgName(name: string): string {
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  const ending = `_${createHash("sha256").update(name).digest("hex").slice(0, 12)}`;
  const start = name.replace(/[^ -~]/g, "_").slice(0, MAX_NAME_BYTES - ending.length);
  return start + ending;
}
