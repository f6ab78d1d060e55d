import { sumBy } from "es-toolkit";

const encoder = new TextEncoder();

/**
 * A body of these parts. A `Response` made from bytes holds a copy of them outside the heap until a garbage collection,
 * which that copy does nothing to bring on, so large answers would pile up.
 */
export function byteStream(...parts: (string | Uint8Array)[]): ReadableStream<Uint8Array> {
  const chunks = parts.map((part) => (typeof part === "string" ? encoder.encode(part) : part));
  const source = {
    // workerd sends this as the Content-Length.
    expectedLength: sumBy(chunks, ({ length }) => length),
    start(controller: ReadableStreamDefaultController<Uint8Array>) {
      for (const chunk of chunks) controller.enqueue(chunk);
      controller.close();
    },
  };
  return new ReadableStream(source);
}
