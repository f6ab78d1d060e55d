// A browser can give a WebSocket no header but its subprotocols, and Cloudflare's logs do not redact that one. So it
// carries a ticket, which is of no use by the time that it has been logged.
import { nowSeconds } from "../../core/time.ts";

export const TICKET_SECONDS = 30;

const PREFIX = "ticket:";

/** Tickets are kept in storage, since a hub can lose its memory between two requests. */
export function issueTicket(storage: SyncKvStorage): string {
  for (const [key, expiresAt] of [...storage.list<number>({ prefix: PREFIX })]) {
    if (expiresAt < nowSeconds()) storage.delete(key);
  }
  const ticket = crypto.randomUUID();
  storage.put(PREFIX + ticket, nowSeconds() + TICKET_SECONDS);
  return ticket;
}

/** True once for each ticket, while it has not expired. */
export function redeemTicket(storage: SyncKvStorage, ticket: string): boolean {
  const expiresAt = storage.get<number>(PREFIX + ticket);
  if (expiresAt === undefined) return false;
  storage.delete(PREFIX + ticket);
  return nowSeconds() <= expiresAt;
}
