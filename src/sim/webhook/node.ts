/** Whatever is told of a cycle: a heartbeat monitor, or a dashboard's revalidation route. */
import { setTimeout as sleep } from "node:timers/promises";
import { applyPatch, type SimNode } from "../kind.ts";

export interface WebhookOptions {
  /** 200 by default. A redirect leads back here, to `/moved`. */
  status?: number;
  /** Closes the connection without a word. */
  drop?: boolean;
  latencyMs?: number;
  /** The length of its reply, which is `{}` and spaces. */
  replyBytes?: number;
  /** Sent as `Retry-After`. */
  retryAfterSeconds?: number;
}

export interface Received {
  method: string;
  path: string;
  authorization: string | null;
  body: string;
}

export function createNode(): SimNode<WebhookOptions, { requests: number }> {
  let options: WebhookOptions = {};
  const received: Received[] = [];
  return {
    async handle({ method, url, path, headers, body }) {
      received.push({ method, path, authorization: (headers.authorization as string) ?? null, body: await body() });
      await sleep(options.latencyMs ?? 0);
      if (options.drop) return "drop";
      const location = `${url.slice(0, url.length - path.length)}/moved`;
      const { status = 200, retryAfterSeconds, replyBytes = 0 } = options;
      const wait = retryAfterSeconds !== undefined && { "retry-after": String(retryAfterSeconds) };
      return {
        status: path === "/moved" ? 200 : status,
        headers: { location, ...wait },
        body: "{}".padEnd(replyBytes),
      };
    },
    set(patch) {
      options = applyPatch(options, patch);
    },
    stats: () => ({ requests: received.length }),
    resetStats: () => void received.splice(0),
    actions: { requests: () => received },
  };
}
