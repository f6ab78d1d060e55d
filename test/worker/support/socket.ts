import { subprotocols } from "../../../src/server/websocket/protocol.ts";
import { until } from "./deployment.ts";

export const askForTicket = (worker, token) =>
  worker.fetch("/v1/stream/ticket", { method: "POST", headers: { Authorization: `Bearer ${token}` } });

/** Asks for /v1/stream as a browser does: a token is first exchanged for a ticket. */
export async function upgrade(worker, { token, ticket, headers, query = "" } = {}) {
  if (token) {
    const answer = await askForTicket(worker, token);
    if (!answer.ok) return answer;
    ({ ticket } = await answer.json());
  }
  const offered = { Upgrade: "websocket", "Sec-WebSocket-Protocol": subprotocols(ticket).join(", ") };
  return worker.fetch(`/v1/stream${query}`, { headers: { ...offered, ...headers } });
}

/** A client of /v1/stream that keeps every frame, and sends each `ack` back while `acks` is true. */
export async function connect(worker, options = {}) {
  const response = await upgrade(worker, options);
  const socket = response.webSocket;
  if (!socket) throw new Error(await response.text());

  const client = {
    response,
    socket,
    frames: [],
    events: [],
    size: 0,
    closed: null,
    acks: options.acks ?? true,
    send: (frame) => socket.send(JSON.stringify(frame)),
    /** Takes the oldest frame of any of the types, waiting if need be. */
    async next(...types) {
      const place = await until(() => client.frames.findIndex(({ type }) => types.includes(type)) + 1, 30);
      return client.frames.splice(place - 1, 1)[0];
    },
    /** Gives the answer, and after a `subscribed` waits until the socket has caught up. */
    async subscribe(source, more = {}) {
      client.send({ type: "subscribe", source, ...more });
      const answer = await client.next("subscribed", "error");
      if (answer.type === "subscribed") await until(async () => (await client.next("freshness")).caughtUp);
      return answer;
    },
    eventsOf: (topic) => client.events.filter((event) => event.topic === topic).map(({ data }) => data),
  };
  socket.addEventListener("message", ({ data }) => {
    const frame = data === "pong" ? { type: "pong" } : JSON.parse(data);
    client.size += data.length;
    if (frame.type === "ack" && client.acks) socket.send(data);
    else if (frame.type === "events") client.events.push(...frame.events);
    else client.frames.push(frame);
  });
  socket.addEventListener("close", ({ code, reason }) => {
    client.closed = { code, reason };
  });
  socket.accept();
  return client;
}
