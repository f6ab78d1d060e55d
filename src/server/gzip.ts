// In the cloud the edge compresses. On your own machine workerd does, on the thread that also indexes, and anew for each
// request: 100 ms for a file of 3 MB. So there a cached body is compressed once, and joined to the text of its freshness.
// Deflate allows that for pieces that end in a flush. The format is https://www.rfc-editor.org/rfc/rfc1952
import { sumBy } from "es-toolkit";
import type { MiddlewareHandler } from "hono";
import { parseAccept } from "hono/utils/accept";
import { byteStream, bytesOf, type Part, partsOf } from "./byte-stream.ts";
import type { ApiContext, ApiEnv } from "./context.ts";

type Zlib = typeof import("node:zlib");

/** Says that deflate follows, of no name and no time. */
const HEADER = Uint8Array.of(0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff);

/** An empty block that is marked as the last. */
const LAST_BLOCK = Uint8Array.of(3, 0);

/** Holds one value for each buffer, and only as long as the buffer's answer or file is cached. */
function lastByBuffer<Value>() {
  const known = new WeakMap<ArrayBufferLike, { key: string; value: Value }>();
  return ({ buffer }: Uint8Array, key: string, make: () => Value): Value => {
    const last = known.get(buffer);
    const value = last?.key === key ? last.value : make();
    known.set(buffer, { key, value });
    return value;
  };
}

const deflated = lastByBuffer<Uint8Array>();

/** The freshness changes once a second, and the checksum, which reads the whole body, with it. */
const gzipped = lastByBuffer<Uint8Array[]>();

const nameOf = (part: Part) => (typeof part === "string" ? part : [part.byteOffset, part.length]);

function gzip(zlib: Zlib, parts: readonly Part[]): Uint8Array[] {
  const deflate = (part: Part) => zlib.deflateRawSync(part, { finishFlush: zlib.constants.Z_SYNC_FLUSH });
  const pieces = parts.map((part) =>
    typeof part === "string" ? deflate(part) : deflated(part, `${nameOf(part)}`, () => deflate(part)),
  );
  const chunks = parts.map(bytesOf);
  const checksum = chunks.reduce((sum, chunk) => zlib.crc32(chunk, sum), 0);
  const length = sumBy(chunks, ({ length }) => length);
  const trailer = new DataView(new ArrayBuffer(8));
  trailer.setUint32(0, checksum, true);
  trailer.setUint32(4, length, true);
  return [HEADER, ...pieces, LAST_BLOCK, new Uint8Array(trailer.buffer)];
}

/** The runtime replaces the request's own `Accept-Encoding`. */
function acceptsGzip(c: ApiContext): boolean {
  const accepted = parseAccept(String(c.req.raw.cf?.clientAcceptEncoding ?? ""));
  return accepted.some(({ type, q }) => type === "gzip" && q > 0);
}

/** Compresses a body of one run of bytes, with any text around it. */
export const gzipLocally: MiddlewareHandler<ApiEnv> = async (c, next) => {
  await next();
  if (!c.env.SELF_HOSTED) return;
  const parts = partsOf(c.res.body) ?? [];
  const [bytes, more] = parts.filter((part) => typeof part !== "string");
  if (!bytes || more || !acceptsGzip(c)) return;
  // Not imported, since a Worker may have Node's modules turned off.
  const zlib = globalThis.process?.getBuiltinModule?.("node:zlib");
  if (!zlib) return;

  const body = gzipped(bytes, JSON.stringify(parts.map(nameOf)), () => gzip(zlib, parts));
  c.res = new Response(byteStream(...body), { status: c.res.status, headers: c.res.headers, encodeBody: "manual" });
  c.res.headers.set("Content-Encoding", "gzip");
  c.res.headers.append("Vary", "Accept-Encoding");
};
