import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { callersTime, NO_ANSWER_HEADER, TIME_HEADER } from "./clock.ts";
import { type HttpReply, jsonReply, type SimNode, type SimReply, textReply } from "./kind.ts";

/** Each is a folder whose `node.ts` exports `createNode`. It is loaded on first use, as some need large libraries. */
const KINDS = ["evm", "stellar", "exchange", "dune", "webhook"];

const NODE_ROUTE = /^\/v2\/([0-9a-f]{32})(.*)$/;
const CONTROL_ROUTE = /^\/nodes\/([0-9a-f]{32})\/(\w+)$/;

export interface Simulator {
  url: string;
  close(): Promise<void>;
}

/**
 * Hosts any number of simulated nodes on one loopback port.
 *
 * - `POST /nodes` with `{kind, spec, options}` creates one, and answers `{key}`
 * - `/v2/{key}` is the node itself
 * - `PATCH /nodes/{key}/options`, and `GET` or `DELETE /nodes/{key}/stats`, control it; `POST /nodes/{key}/{action}` too
 */
export async function startSimulator({ port = 0 }: { port?: number } = {}): Promise<Simulator> {
  const nodes = new Map<string, SimNode>();

  async function create(request: IncomingMessage): Promise<HttpReply> {
    const { kind, spec, options = {} } = JSON.parse(await readBody(request));
    if (!KINDS.includes(kind)) return textReply(400, `unknown kind of node: ${kind}`);
    const node: SimNode = await (await import(`./${kind}/node.ts`)).createNode(spec);
    node.set(options);
    const key = randomBytes(16).toString("hex");
    nodes.set(key, node);
    return jsonReply(201, { key });
  }

  async function route(request: IncomingMessage, response: ServerResponse): Promise<SimReply> {
    const { method = "GET", url: target = "/", headers } = request;
    if (method === "POST" && target === "/nodes") return create(request);

    const [, key = "", rest = ""] = NODE_ROUTE.exec(target) ?? CONTROL_ROUTE.exec(target) ?? [];
    const node = nodes.get(key);
    if (!node) return textReply(404, "not found");
    if (target.startsWith("/nodes/")) return control(node, `${method} ${rest}`, request);
    return node.handle({
      method,
      url: `http://${headers.host}${target}`,
      path: rest,
      headers,
      body: () => readBody(request),
      abandoned: async () => {
        if (TIME_HEADER in headers) response.writeHead(504, { [NO_ANSWER_HEADER]: "true" }).end();
        else if (!response.closed) await once(response, "close");
      },
    });
  }

  // Idle connections stay open: closing one as a client reuses it would be a fault nobody asked for.
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const time = Number(request.headers[TIME_HEADER]) || undefined;
    const reply = await callersTime.run(time, route, request, response).catch((error) => textReply(500, String(error)));
    if (!response.writableEnded) send(response, reply);
  });
  server.on("upgrade", (request, socket, head) => {
    const [, key = "", path = ""] = NODE_ROUTE.exec(request.url ?? "") ?? [];
    const node = nodes.get(key);
    if (node?.upgrade) node.upgrade(request, socket, head, path);
    else socket.destroy();
  });
  await once(server.listen(port, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

async function control(node: SimNode, action: string, request: IncomingMessage): Promise<HttpReply> {
  switch (action) {
    case "PATCH options":
      node.set(JSON.parse(await readBody(request)));
      return jsonReply(200, {});
    case "GET stats":
      return jsonReply(200, node.stats());
    case "DELETE stats":
      node.resetStats();
      return jsonReply(200, {});
    default: {
      const own = node.actions?.[action.replace("POST ", "")];
      if (!own) return textReply(404, "not found");
      return jsonReply(200, (await own(JSON.parse(await readBody(request)) as never)) ?? null);
    }
  }
}

async function readBody(request: IncomingMessage): Promise<string> {
  return Buffer.concat(await request.toArray()).toString();
}

function send(response: ServerResponse, reply: SimReply): void {
  if (reply === "drop") {
    response.destroy();
    return;
  }
  const body = Buffer.from(reply.body);
  response.writeHead(reply.status, {
    "content-type": "application/json",
    "content-length": body.length,
    ...reply.headers,
  });
  response.end(body);
}
