// The frames of /v1/stream. This file imports only types, so that a browser's bundle can use it.
import type { Freshness } from "../../core/freshness.ts";
import type { FeedEvent } from "../../runtime/source.ts";

/** How often each subscription is sent its source's freshness. */
export const HEARTBEAT_SECONDS = 15;

/** A client takes a socket for dead once it has missed three heartbeats. */
export const SILENCE_MS = 3 * HEARTBEAT_SECONDS * 1000;

/** Offered beside a ticket, since a browser insists that the server picks one of the subprotocols. */
export const SUBPROTOCOL = "tidemark";

/** Followed by a ticket from `POST /v1/stream/ticket`. */
export const TICKET_PREFIX = "ticket.";

/** The second argument of `new WebSocket`. */
export const subprotocols = (ticket?: string): string[] =>
  ticket ? [SUBPROTOCOL, TICKET_PREFIX + ticket] : [SUBPROTOCOL];

/** The server sends it, and the client sends it back unchanged, to show that it has read that far. */
interface Ack {
  type: "ack";
  id: string;
}

export type ClientFrame =
  | { type: "subscribe"; source: string; topics?: readonly string[]; cursor?: string | null }
  | { type: "unsubscribe"; source: string }
  | Ack;

export type ErrorCode =
  "bad_frame" | "not_found" | "unauthorized" | "cursor_unknown" | "limit" | "unavailable" | "paused";

/** On simulated networks each of these but `ack` also has `simulated: true`. */
export type ServerFrame =
  | { type: "hello"; sources: { id: string; topics: readonly string[] }[] }
  | { type: "subscribed"; source: string; topics: readonly string[]; cursor: string }
  | { type: "unsubscribed"; source: string }
  | { type: "events"; source: string; events: FeedEvent[] }
  | { type: "freshness"; source: string; cursor: string; caughtUp: boolean; freshness: Freshness }
  | { type: "error"; source?: string; error: { code: ErrorCode; message: string } }
  | Ack;
