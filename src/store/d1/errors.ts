import { messageOf, PlatformLimitError } from "../../core/errors.ts";
import { StoreError, type StoreFailure } from "../errors.ts";

/** D1's errors have no codes: https://developers.cloudflare.com/d1/observability/debug-d1/ */
const WORDINGS: [StoreFailure | PlatformLimitError["limit"], RegExp][] = [
  // First, since these repeat the names of users' tables and columns.
  ["constraint", /SQLITE_CONSTRAINT|SQLITE_MISMATCH|D1_TYPE_ERROR/],
  ["schema", /no such (table|column)|has no column named/],
  ["quota", /free tier daily row (read|write) limit/i],
  ["calls", /too many (subrequests|api requests)/i],
  ["load", /is overloaded|exceeded (its )?(timeout|memory|cpu)|SQLITE_TOOBIG|result is larger than/i],
  ["transient", /connection lost|code was updated|object to be reset|transient issue|client disconnected/i],
];

export function toStoreError(error: unknown): StoreError | PlatformLimitError {
  const message = messageOf(error);
  const kind = WORDINGS.find(([, wording]) => wording.test(message))?.[0] ?? "other";
  if (kind === "quota" || kind === "calls" || kind === "load") return new PlatformLimitError(kind, message);
  return new StoreError(kind, message);
}
