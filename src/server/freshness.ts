import type { MiddlewareHandler } from "hono";
import { sha1 } from "hono/utils/crypto";
import { z } from "zod";
import { type Freshness, freshnessAt, isTrusted, type Mark } from "../core/freshness.ts";
import { readFlag } from "../core/settings.ts";
import { delay, describeDuration, nowSeconds } from "../core/time.ts";
import type { Env } from "../runtime/runtime.ts";
import { answerError } from "./answer-error.ts";
import { byteStream } from "./byte-stream.ts";
import type { ApiContext, ApiEnv } from "./context.ts";
import { ApiError, parseInput } from "./errors.ts";
import { ARCHIVED_HEADER } from "./pruned.ts";
import { Reads } from "./reads.ts";

export const FRESHNESS_HEADERS = {
  through: "Tidemark-Through",
  lagSeconds: "Tidemark-Lag-Seconds",
  ageSeconds: "Tidemark-Age-Seconds",
  stale: "Tidemark-Stale",
  complete: "Tidemark-Complete",
  rebuilding: "Tidemark-Rebuilding",
} as const;

export const SIMULATED_HEADER = "Tidemark-Simulated";

/** The query parameter that every data route takes. */
export const freshnessQuery = z.object({
  maxLag: delay.optional().meta({
    description: "Answer 503 if the lag is greater than this, such as `15m`, or if the source is halted or disputed.",
  }),
});

const NO_FRESHNESS = new ApiError(
  500,
  "no_freshness",
  "This route read stored data without its freshness. Read through c.var.db, not the DB or FILES binding.",
);

function maxLagRefusal(mark: Mark, { lagSeconds }: Freshness, maxLag: number): ApiError | undefined {
  const refuse = (problem: string) =>
    new ApiError(503, "stale", `The data ${problem}, and maxLag is ${describeDuration(maxLag)}.`);
  if (lagSeconds === null) return refuse("has not finished its first sync");
  if (lagSeconds > maxLag) return refuse(`is ${describeDuration(lagSeconds)} behind`);
  if (!isTrusted(mark)) return refuse("comes from a source that is halted, disputed or unconfigured (see /health)");
  return undefined;
}

const readMaxLag = (c: ApiContext) => parseInput(freshnessQuery, { maxLag: c.req.query("maxLag") }).maxLag;

/** Refuses before a long read if `maxLag` would refuse its answer anyway, as it would all through a first sync. */
export function refuseEarlyIfLagging(c: ApiContext): void {
  const maxLag = readMaxLag(c);
  const mark = maxLag === undefined ? undefined : c.var.reads.mark;
  const refusal = mark && maxLagRefusal(mark, freshnessAt(mark, nowSeconds()), maxLag as number);
  if (refusal) throw refusal;
}

/** Ages change every second. An ETag that followed them would never match, so it is a weak one that leaves them out. */
const AGES = /"ageSeconds":\d+/g;

/** Adds fields to a body that is a JSON object, without parsing it again. */
async function extendBody(c: ApiContext, fields: object): Promise<void> {
  const added = JSON.stringify(fields).slice(1, -1);
  if (!added || !c.res.headers.get("Content-Type")?.startsWith("application/json")) return;
  const { encoded } = c.var.reads;
  let body: BodyInit;
  let tagged: string;
  if (encoded) {
    body = byteStream(encoded.bytes.subarray(0, -1), `,${added}}`);
    tagged = encoded.hash + added;
  } else {
    const text = (await c.res.text()).trim();
    body = text.startsWith("{") ? `${text.slice(0, -1)}${/^\{\s*\}$/.test(text) ? "" : ","}${added}}` : text;
    tagged = body;
  }
  c.res = new Response(body, { status: c.res.status, headers: { "Content-Type": "application/json" } });
  c.res.headers.delete("Content-Length");
  c.res.headers.set("ETag", `W/"${await sha1(tagged.replace(AGES, ""))}"`);
}

/** The same `env`, but `onUse` hears whenever the database or the bucket is taken from it. */
function watchStorageBindings(env: Env, onUse: () => void): Env {
  const watched = { ...env };
  for (const name of ["DB", "FILES"]) {
    const get = () => {
      onUse();
      return env[name];
    };
    // Not enumerable, so that going through the variables does not count as a use.
    Object.defineProperty(watched, name, { get, enumerable: false });
  }
  return watched;
}

/**
 * States the freshness of whatever the route has read: in headers, and in the body if that is a JSON object. It
 * enforces `maxLag`, and withholds an answer that was read from storage by some way that left no mark.
 */
export const stateFreshness: MiddlewareHandler<ApiEnv> = async (c, next) => {
  const maxLag = readMaxLag(c);
  const { runtime, hasToken } = c.var;
  const reads = new Reads(runtime, hasToken);
  let usedBinding = false;
  c.env = watchStorageBindings(c.env, () => {
    usedBinding = true;
  });
  c.set("reads", reads);
  c.set("db", reads.database());
  await next();

  const { mark } = reads;
  const { status } = c.res;
  const archived = reads.pruned.notice;
  const freshness = mark && freshnessAt(mark, nowSeconds());
  let refusal: ApiError | undefined;
  if (!freshness) {
    const hasReadStorage = (usedBinding || runtime.usedStore) && ["GET", "HEAD"].includes(c.req.method);
    if (status === 200 && hasReadStorage) refusal = NO_FRESHNESS;
  } else if (maxLag !== undefined && (c.res.ok || status === 404)) {
    // A source that is behind cannot know that something does not exist, so a 404 is refused too.
    refusal = maxLagRefusal(mark, freshness, maxLag);
  }

  if (refusal) {
    c.res = answerError(refusal, c);
  } else if (c.res.ok && c.res.body && !reads.isFile) {
    await extendBody(c, { archived, freshness, simulated: readFlag(c.env.SIMULATED) || undefined });
  }
  if (!freshness) return;
  if (archived) c.res.headers.set(ARCHIVED_HEADER, archived.map(({ table }) => table).join(", "));
  if (reads.isPrivate) c.res.headers.set("Cache-Control", "private, no-store");
  else if (maxLag !== undefined) c.res.headers.set("Cache-Control", "no-store");
  for (const [field, value] of Object.entries(freshness)) {
    c.res.headers.set(FRESHNESS_HEADERS[field as keyof Freshness], String(value));
  }
};
