// The frames of /v1/stream. This file imports only types, so that a browser's bundle can use it.
import type { Freshness } from "../../core/freshness.ts";
import type { FeedEvent } from "../../runtime/source.ts";

/** Offered beside the token, since a browser insists that the server picks one of the subprotocols. */
export const SUBPROTOCOL = "tidemark";

/** Followed by the token in base64url. Subprotocols are the only header that a browser's WebSocket can set. */
export const TOKEN_PREFIX = "bearer.";

/** The second argument of `new WebSocket`. */
export function subprotocols(token?: string | null): string[] {
  if (!token) return [SUBPROTOCOL];
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(token)));
  return [SUBPROTOCOL, TOKEN_PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")];
}

/** The server sends it, and the client sends it back unchanged, to show that it has read that far. */
interface Ack {
  type: "ack";
  id: string;
}

export type ClientFrame =
  | { type: "subscribe"; source: string; topics?: string[]; cursor?: string | null }
  | { type: "unsubscribe"; source: string }
  | Ack;

export type ErrorCode =
  "bad_frame" | "not_found" | "unauthorized" | "cursor_unknown" | "limit" | "unavailable" | "paused";

export type ServerFrame =
  | { type: "hello"; sources: { id: string; topics: readonly string[] }[] }
  | { type: "subscribed"; source: string; topics: readonly string[]; cursor: string }
  | { type: "unsubscribed"; source: string }
  | { type: "events"; source: string; events: FeedEvent[] }
  | { type: "freshness"; source: string; cursor: string; caughtUp: boolean; freshness: Freshness }
  | { type: "error"; source?: string; error: { code: ErrorCode; message: string } }
  | Ack;
