import { sumBy } from "es-toolkit";

export type Part = string | Uint8Array;

const encoder = new TextEncoder();

const madeOf = new WeakMap<ReadableStream, readonly Part[]>();

/** What a body is made of, if `byteStream` made it. */
export const partsOf = (body: ReadableStream | null) => (body ? madeOf.get(body) : undefined);

export const bytesOf = (part: Part): Uint8Array => (typeof part === "string" ? encoder.encode(part) : part);

/**
 * A body of these parts. A `Response` made from bytes holds a copy of them outside the heap until a garbage collection,
 * which that copy does nothing to bring on, so large answers would pile up.
 */
export function byteStream(...parts: Part[]): ReadableStream<Uint8Array> {
  const chunks = parts.map(bytesOf);
  const source = {
    // workerd sends this as the Content-Length.
    expectedLength: sumBy(chunks, ({ length }) => length),
    start(controller: ReadableStreamDefaultController<Uint8Array>) {
      for (const chunk of chunks) controller.enqueue(chunk);
      controller.close();
    },
  };
  const stream = new ReadableStream(source);
  madeOf.set(stream, parts);
  return stream;
}
