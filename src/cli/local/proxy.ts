import { once } from "node:events";
import { Agent, createServer, type IncomingMessage } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { omitBy } from "es-toolkit";
import { createProxyServer } from "httpxy";
import { isLoopback } from "../../server/anonymous/address.ts";

// Miniflare is made for its owner's machine: it acts on `MF-` headers, and believes any address that a client claims.
// So it stays on loopback, and other machines reach it through this proxy.

export interface PublicProxy {
  url: string;
  close(): void;
}

/** Below the 5 s after which workerd closes a connection, so that none is reused just then. */
const IDLE_MS = 2_000;

export function headersToForward({ headers, socket }: IncomingMessage): IncomingMessage["headers"] {
  const peer = socket.remoteAddress ?? "unknown";
  const kept = omitBy(headers, (_, name) => String(name).startsWith("mf-"));
  // A peer on loopback may be a reverse proxy, whose X-Forwarded-For names the real visitor.
  return isLoopback(peer) ? kept : { ...kept, "x-forwarded-for": peer };
}

function formatUrl({ address, family, port }: AddressInfo): string {
  if (address === "0.0.0.0" || address === "::") return `http://127.0.0.1:${port}`;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}

export async function openProxy(target: string, host: string, port: number): Promise<PublicProxy> {
  const proxy = createProxyServer({ target });
  const agent = new Agent({ keepAlive: true, timeout: IDLE_MS });
  const server = createServer((request, response) => {
    request.headers = headersToForward(request);
    proxy.web(request, response, { agent }).catch(() => response.destroy());
  });
  server.on("upgrade", (request, socket: Socket, head) => {
    request.headers = headersToForward(request);
    proxy.ws(request, socket, {}, head).catch(() => socket.destroy());
  });
  await once(server.listen(port, host), "listening");
  return { url: formatUrl(server.address() as AddressInfo), close: () => server.close().closeAllConnections() };
}
