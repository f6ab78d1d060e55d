import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import { shrunkBy, UNSHRUNK } from "../runtime/limits.ts";
import type { Host } from "../runtime/source.ts";
import { type HttpReply, type HttpRequest, send } from "./http.ts";

/** It says nothing of upstream, and has to end the step so that the next is smaller. */
export const isCloudLimit = (error: unknown): boolean => shrunkBy(messageOf(error), UNSHRUNK) !== null;

/** Sends a request, and counts it and any failure under the endpoint's host. */
export async function sendCounted(
  { count }: Pick<Host, "count">,
  url: string,
  request: HttpRequest,
): Promise<HttpReply> {
  const labels = { endpoint: new URL(url).host };
  count("rpc_calls", 1, labels);
  let failed = true;
  try {
    const reply = await send(url, request);
    failed = reply.status !== 200;
    return reply;
  } finally {
    if (failed) count("rpc_errors", 1, labels);
  }
}

/** Adds to a base URL, which may have a path and a query of its own. */
export function urlUnder(base: string, path: string, query: Record<string, string | number> = {}): string {
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/+$/, "") + path;
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return url.href;
}

/** Says where a value departs from its schema, without the value: what a stream reads may be private. */
export function firstIssue({ issues: [issue] }: z.ZodError): string {
  return [z.core.toDotPath(issue?.path ?? []), issue?.message.replace(/^Invalid (input|option): /, "")]
    .filter(Boolean)
    .join(": ");
}

/** Undefined for text that is not JSON, whose parser would quote it in its error. */
export function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function parseReply<Schema extends z.ZodType>(schema: Schema, text: string, sender: string): z.output<Schema> {
  const json = jsonOf(text);
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  throw new Error(
    `${sender} sent a reply that cannot be read: ${json === undefined ? "not JSON" : firstIssue(result.error)}.`,
  );
}

/** Names the sender in the error of a request that got no reply, and keeps the error's class. */
export function blame(sender: string): (error: unknown) => never {
  return (error) => {
    throw Object.assign(error as Error, { message: `${sender} cannot be reached: ${messageOf(error)}.` });
  };
}
