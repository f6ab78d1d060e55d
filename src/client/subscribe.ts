// Follows /v1/stream from a browser, Node or any runtime that has `WebSocket`.
import { backoff } from "../net/backoff.ts";
import { type ClientFrame, type ServerFrame, SILENCE_MS, subprotocols } from "../server/websocket/protocol.ts";
import { TidemarkError } from "./error.ts";
import type { ClientOptions } from "./http.ts";

export interface SubscribeOptions extends Pick<ClientOptions, "fetch"> {
  source: string;
  /** By default every topic. */
  topics?: readonly string[];
  /** That of the last event handled. Without one, the stream begins with the next commit. */
  cursor?: string;
  /** `READ_TOKEN`, for a private source. It is exchanged for a ticket at each connection. */
  token?: string;
  /** Ends the subscription. So does leaving the loop. */
  signal?: AbortSignal;
}

/** After `disconnected` the client connects again, and goes on from its cursor. */
export type Update = Extract<ServerFrame, { type: "subscribed" | "events" | "freshness" }> | { type: "disconnected" };

const RECONNECT_BACKOFF = { baseMs: 500, maxMs: 30_000 };

/** Ends early if the signal aborts. */
function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", wake);
  });
}

/** Undefined while the server cannot be reached. */
async function fetchTicket(streamUrl: string, { token, fetch: send = fetch }: SubscribeOptions) {
  const init = {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(SILENCE_MS),
  };
  const reply = await send(`${streamUrl}/ticket`, init).catch(() => undefined);
  if (reply?.status === 401) throw new TidemarkError({ code: "unauthorized", message: "The token was refused." });
  const body = await reply?.json().catch(() => undefined);
  return (body as { ticket?: string } | undefined)?.ticket;
}

/** One socket's updates, until it closes. Frames are handled in order, so an `ack` waits for the caller's loop. */
async function* readSocket(streamUrl: string, options: SubscribeOptions): AsyncGenerator<Update> {
  const { source, topics, cursor, token, signal } = options;
  const ticket = token && (await fetchTicket(streamUrl, options));
  if ((token && !ticket) || signal?.aborted) return;

  const socket = new WebSocket(streamUrl.replace(/^http/, "ws"), subprotocols(ticket));
  const send = (frame: ClientFrame) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(frame));
  const finished = new AbortController();
  let end = () => {};
  const messages = new ReadableStream<string | null>({
    start(queue) {
      end = () => queue.enqueue(null);
      socket.addEventListener("message", ({ data }) => queue.enqueue(data));
      socket.addEventListener("close", end);
      socket.addEventListener("error", end);
      signal?.addEventListener("abort", end, { signal: finished.signal });
    },
  }).getReader();

  try {
    while (!signal?.aborted) {
      const watchdog = setTimeout(end, SILENCE_MS);
      const { value } = await messages.read();
      clearTimeout(watchdog);
      if (!value) return;
      const frame: ServerFrame = JSON.parse(value);
      if (frame.type === "hello") send({ type: "subscribe", source, topics, cursor });
      if (frame.type === "ack") send(frame);
      if (frame.type === "error") {
        // While its database is down the server sends no freshness, so staying connected would look like a quiet source.
        if (frame.error.code === "unavailable") return;
        // `paused` only says that the caller's loop is slow to take the events.
        if (frame.error.code !== "paused") throw new TidemarkError(frame.error);
      }
      if (frame.type === "subscribed" || frame.type === "events" || frame.type === "freshness") yield frame;
    }
  } finally {
    finished.abort();
    socket.close();
  }
}

/**
 * Follows one source of the Worker at `url`, with no event lost or repeated. It answers `ack` frames, and reconnects.
 * A refusal is thrown as a `TidemarkError` with the server's `code`, such as `cursor_unknown`.
 *
 * @example
 * for await (const update of subscribe("http://localhost:8787", { source: "ethereum" })) {
 *   if (update.type === "events") console.log(update.events);
 * }
 */
export async function* subscribe(url: string, options: SubscribeOptions): AsyncGenerator<Update> {
  const streamUrl = url.replace(/^ws/, "http").replace(/(\/v1\/stream)?\/*$/, "/v1/stream");
  const { signal } = options;
  let { cursor } = options;
  for (let failures = 1; ; failures++) {
    for await (const update of readSocket(streamUrl, { ...options, cursor })) {
      failures = 1;
      if (update.type === "events") cursor = update.events.at(-1)?.cursor ?? cursor;
      else if ("cursor" in update) cursor = update.cursor;
      yield update;
    }
    if (signal?.aborted) return;
    yield { type: "disconnected" };
    await sleep(backoff(failures, RECONNECT_BACKOFF), signal);
    if (signal?.aborted) return;
  }
}
