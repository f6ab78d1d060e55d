// Stands between a client and Postgres, to cut connections at chosen moments, and to cache as Hyperdrive does.
import { once } from "node:events";
import { connect, createServer } from "node:net";

const WRITES = /\b(INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|COMMENT)\b/;

const isReadyForQuery = (bytes) => bytes.length >= 6 && bytes.subarray(-6, -1).equals(Buffer.from("Z\0\0\0\x05"));

/** Calls `onMessage` with each whole message of a client. Its first has no byte for its type. */
function readMessages(socket, onMessage) {
  let [pending, start] = [Buffer.alloc(0), 0];
  socket.on("data", (bytes) => {
    pending = Buffer.concat([pending, bytes]);
    while (pending.length >= start + 4 && pending.length >= start + pending.readInt32BE(start)) {
      const end = start + pending.readInt32BE(start);
      onMessage(pending.subarray(0, end));
      [pending, start] = [pending.subarray(end), 1];
    }
  });
}

/**
 * `state.cuts` lists `{ text, when }`: the next query that holds the text loses its connection, "before" the server
 * gets it, or "after" the server has answered it. With `state.caches`, a query that does not write is answered from
 * memory for ever, even where Hyperdrive would see a transaction or a call of `now()` and pass it on.
 */
export async function startProxy(target) {
  const state = { cuts: [], caches: false, queries: 0, open: 0, cacheHits: 0 };
  const cache = new Map();
  const url = new URL(target);
  const port = Number(url.port);

  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: "127.0.0.1", noDelay: true });
    const close = () => [client, server].map((socket) => socket.destroy());
    for (const socket of [client, server]) socket.on("error", close).on("close", close);
    state.open += 1;
    client.on("close", () => state.open--);

    let query = null;
    readMessages(client, (message) => {
      if (message.toString("latin1", 0, 1) !== "Q") return server.write(message);
      const text = message.toString("utf8", 5);
      state.queries += 1;
      if (cache.has(text)) return ++state.cacheHits && client.write(cache.get(text));
      const cut = state.cuts.find((one) => text.includes(one.text));
      state.cuts = state.cuts.filter((one) => one !== cut);
      if (cut?.when === "before") return close();
      query = { text, cut, answer: Buffer.alloc(0) };
      server.write(message);
    });

    server.on("data", (bytes) => {
      if (!query?.cut) client.write(bytes);
      if (!query) return;
      query.answer = Buffer.concat([query.answer, bytes]);
      if (!isReadyForQuery(query.answer)) return;
      if (query.cut) close();
      if (state.caches && !WRITES.test(query.text)) cache.set(query.text, query.answer);
      query = null;
    });
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  url.port = proxy.address().port;
  return { url: url.href, state };
}
