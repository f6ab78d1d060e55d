/** What the server needs from every kind of simulated node. */
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";

export interface SimRequest {
  method: string;
  /** The full URL as the caller wrote it, secret included. */
  url: string;
  /** What follows the node's own URL, query included. */
  path: string;
  headers: Record<string, string | string[] | undefined>;
  body(): Promise<string>;
  /** Resolves once the caller has gone away. */
  abandoned(): Promise<void>;
}

export interface HttpReply {
  status: number;
  /** The content type is JSON unless set here. */
  headers?: Record<string, string>;
  body: string;
}

/** "drop" closes the connection without a word. */
export type SimReply = HttpReply | "drop";

/** Changes to a node's options: null clears one, and those left out stay as they are. */
export type Patch<Options> = { [Name in keyof Options]?: Options[Name] | null };

export interface SimNode<Options = object, Stats = object> {
  handle(request: SimRequest): Promise<SimReply>;
  /** Takes over a connection that asks for a WebSocket. */
  upgrade?(request: IncomingMessage, socket: Duplex, head: Buffer, path: string): void;
  set(patch: Patch<Options>): void;
  stats(): Stats;
  resetStats(): void;
  /** What else a test can ask of the node, by name. Each takes and gives JSON. */
  actions?: Record<string, (input: never) => unknown>;
}

export function applyPatch<Options extends object>(options: Options, patch: Patch<Options>): Options {
  const entries = Object.entries({ ...options, ...patch });
  return Object.fromEntries(entries.filter(([, value]) => value !== null)) as Options;
}

export function jsonReply(status: number, body: unknown): HttpReply {
  return { status, body: JSON.stringify(body) };
}

export function textReply(status: number, body: string): HttpReply {
  return { status, headers: { "content-type": "text/plain" }, body };
}
