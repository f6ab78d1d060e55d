/** Failures, in the statuses, codes and words that real nodes and providers use. */
import { type HttpReply, textReply } from "../kind.ts";
import { randomHex } from "../random.ts";
import type { BatchCapStyle, Outage, PrunedStyle, RateLimitStyle } from "./options.ts";
import { envelope, type RpcCall, type RpcError } from "./rpc.ts";

export const ERRORS = {
  parse: { code: -32700, message: "parse error" },
  invalidRequest: { code: -32600, message: "invalid request" },
  invalidParams: { code: -32602, message: "invalid argument" },
  methodDisabled: { code: -32005, message: "limit exceeded" },
  responseTooLarge: { code: -32003, message: "response too large" },
  requestTimedOut: { code: -32002, message: "request timed out" },
  executionTimedOut: { code: -32000, message: "execution aborted (timeout = 5s)" },
  outOfGas: { code: -32000, message: "out of gas" },
  reverted: { code: -32000, message: "execution reverted" },
  headerNotFound: { code: -32000, message: "header not found" },
  historyUnavailable: { code: 4444, message: "pruned history unavailable" },
  "unknown-block": { code: -39001, message: "Unknown block" },
  "not-found": { code: -32000, message: "finalized block not found" },
} satisfies Record<string, RpcError>;

export function errorReply(status: number, error: RpcError): HttpReply {
  return { status, body: envelope(null, error) };
}

export function outageReply(outage: Exclude<Outage, "hang" | "drop">, url: string): HttpReply {
  switch (outage) {
    case "http-503":
      return {
        status: 503,
        headers: { "content-type": "text/html" },
        body: "<html><body><h1>503 Service Temporarily Unavailable</h1></body></html>",
      };
    case "http-401":
      return textReply(401, `Unauthorized: invalid API key in ${url}`);
    case "http-402":
      return errorReply(402, { code: 402, message: "Payment Required" });
    case "monthly-quota":
      return errorReply(429, { code: 429, message: "Monthly capacity limit exceeded." });
    case "redirect":
      return { status: 307, headers: { location: "/moved" }, body: "" };
  }
}

export function tooManyRequests(retryAfterSeconds?: number): HttpReply {
  const reply = textReply(429, "Too Many Requests");
  if (retryAfterSeconds === undefined) return reply;
  return { ...reply, headers: { ...reply.headers, "retry-after": String(retryAfterSeconds) } };
}

export function rateLimitError(style: RateLimitStyle, callsPerSecond: number): RpcError {
  return style === "code-32007"
    ? { code: -32007, message: `${callsPerSecond}/second request limit reached` }
    : { code: 429, message: "Your app has exceeded its compute units per second capacity." };
}

export function batchCapReply(style: BatchCapStyle, size: number, firstId: RpcCall["id"]): HttpReply {
  switch (style) {
    case "erigon":
      return errorReply(200, { code: -32000, message: `batch limit ${size} exceeded` });
    case "geth":
      return { status: 200, body: `[${envelope(firstId, { code: -32600, message: "batch too large" })}]` };
    case "drpc":
      return errorReply(500, { code: 31, message: `Batch of more than ${size} requests are not allowed` });
    case "op":
      return errorReply(200, { code: -32014, message: `maximum ${size} calls in 1 batch` });
    case "http-413":
      return textReply(413, "Request Entity Too Large");
  }
}

export function missingStateError(
  style: Exclude<PrunedStyle, "execution-reverted" | "empty-result">,
  block: number,
): RpcError {
  const root = randomHex(block, 32);
  switch (style) {
    case "missing-trie-node":
      return { code: -32000, message: `missing trie node ${root} (path )` };
    case "state-not-available":
      return { code: -32000, message: `historical state ${root} is not available` };
    case "state-pruned":
      return { code: -32000, message: "historical state has been pruned" };
    case "reth":
      return { code: -32603, message: `State at block #${block} is pruned` };
    case "header-not-found":
      return ERRORS.headerNotFound;
    case "history-unavailable":
      return ERRORS.historyUnavailable;
  }
}
