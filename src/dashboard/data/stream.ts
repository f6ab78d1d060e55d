import { type ClientFrame, type ServerFrame, SILENCE_MS, subprotocols } from "../../server/websocket/protocol.ts";
import { request } from "./http.ts";

/** Undefined if the token is refused. The socket then tells of public sources only, and polling covers the rest. */
export async function fetchTicket(token: string): Promise<string | undefined> {
  const headers = { Authorization: `Bearer ${token}` };
  const answer = await request<{ ticket: string }>("v1/stream/ticket", headers, "POST").catch(() => undefined);
  return answer?.body.ticket;
}

/** Tells of every commit that the ticket may see. It gives no data: pages read that from the REST API. */
export function listenForCommits(ticket: string | undefined, onCommit: () => void): WebSocket {
  const url = new URL("v1/stream", document.baseURI);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url, subprotocols(ticket));
  const send = (frame: ClientFrame) => socket.send(JSON.stringify(frame));
  let watchdog: ReturnType<typeof setTimeout> | undefined;

  socket.addEventListener("message", ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => socket.close(), SILENCE_MS);
    const frame: ServerFrame = JSON.parse(data);
    switch (frame.type) {
      case "hello":
        for (const { id, topics } of frame.sources) {
          // Only the fact of a commit matters here, and a grid's `points` would send its whole back-fill.
          send({ type: "subscribe", source: id, topics: topics.includes("changes") ? ["changes"] : undefined });
        }
        return;
      case "ack":
        return send(frame);
      // Something may have been committed between the last read and the subscription.
      case "subscribed":
      case "events":
        return onCommit();
      // A subscription may have ended, and the next socket starts them all afresh.
      case "error":
        if (frame.error.code !== "limit") socket.close();
    }
  });
  return socket;
}
