// Answers that take long to make are cached, encoded. Their freshness is not: the middleware adds it each time.
import { sha1 } from "hono/utils/crypto";
import { IsolateCache } from "../core/cache.ts";
import { byteStream } from "./byte-stream.ts";
import type { ApiContext } from "./context.ts";
import { csvHeaders } from "./csv.ts";
import type { EncodedBody } from "./reads.ts";

/** A JSON object with at least one field, or the text of a CSV file with its name. */
export type Answer = ({ json: object } | { csv: string; name: string }) & {
  headers?: Record<string, string>;
  /** The `cursor` of the next page. */
  next?: string | null;
};

interface EncodedAnswer extends EncodedBody, Pick<Answer, "next"> {
  headers: Record<string, string>;
}

/** A shorter page costs little to read again, so it is not worth the memory of caching it. */
export const MIN_PAGE_BYTES = 32_000;

const answers = new IsolateCache<EncodedAnswer>("answer", ({ bytes }) => bytes.length);

async function encode(answer: Answer): Promise<EncodedAnswer> {
  const isCsv = "csv" in answer;
  const bytes = new TextEncoder().encode(isCsv ? answer.csv : JSON.stringify(answer.json));
  const hash = (await sha1(bytes)) as string;
  const own = isCsv ? { ...csvHeaders(answer.name), ETag: `"${hash}"` } : { "Content-Type": "application/json" };
  return { bytes, hash, next: answer.next, headers: { ...answer.headers, ...own } as Record<string, string> };
}

/**
 * Answers with what `make` gives, or gave an earlier request. `madeFrom` is JSON of all that the answer depends on
 * besides the config and the path, or null if that cannot be told. The caller has already read through `c.var.reads`,
 * which checks the token and notes the freshness.
 */
export async function answerCached(
  c: ApiContext,
  madeFrom: unknown[] | null,
  make: () => Answer | Promise<Answer>,
  minBytes = 0,
) {
  const key = madeFrom && JSON.stringify([c.req.path, madeFrom]);
  let answer = key ? answers.get(key) : undefined;
  if (!answer) {
    answer = await encode(await make());
    if (key && answer.bytes.length >= minBytes) answers.set(key, answer);
  }
  const { next: cursor, headers } = answer;
  if (cursor) c.header("Link", `<?${new URLSearchParams({ ...c.req.query(), cursor })}>; rel="next"`);
  c.var.reads.encoded = answer;
  // The route's declaration describes the body.
  return c.body(byteStream(answer.bytes), 200, headers) as never;
}
