import { decodeBase64, encodeBase64 } from "hono/utils/encode";

// A source's state is one value of one row, which may have 2 MB. A grid's grows with its series, to over 2 MB for
// 20,000 of them, and is mostly repetition. So a large state is stored as `{"$gzip": "<base64>"}`.

const MAX_PLAIN_CHARACTERS = 600_000;

const transform = (
  content: string | Uint8Array<ArrayBuffer>,
  stream: CompressionStream | DecompressionStream,
): Response => new Response(new Blob([content]).stream().pipeThrough(stream));

export async function packState(state: unknown): Promise<unknown> {
  const text = JSON.stringify(state ?? null);
  if (text.length <= MAX_PLAIN_CHARACTERS) return state;
  return { $gzip: encodeBase64(await transform(text, new CompressionStream("gzip")).arrayBuffer()) };
}

/** A row of `progress` with its state as the source gave it. */
export async function unpackState<Row extends { state: unknown }>(row: Row): Promise<Row> {
  const packed: unknown = Object(row.state).$gzip;
  if (typeof packed !== "string") return row;
  return { ...row, state: await transform(decodeBase64(packed), new DecompressionStream("gzip")).json() };
}
