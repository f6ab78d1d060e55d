import { execFileSync } from "node:child_process";
import { connect } from "node:net";
import { secondsFor } from "./timing.ts";
import { ADMIN_TOKEN, type BenchWorker } from "./worker.ts";

export const CLIENTS = 16;

export type Encoding = "identity" | "gzip";

/** The bytes of a whole answer, by its beginning. Throws unless it is a success in this encoding. */
function answerLength(beginning: string, encoding: Encoding): number {
  const head = beginning.slice(0, beginning.indexOf("\r\n\r\n") + 4);
  const header = (name: string) => new RegExp(`^${name}: (\\w+)`, "im").exec(head)?.[1];
  const isRight = head.startsWith("HTTP/1.1 200") && (header("Content-Encoding") ?? "identity") === encoding;
  if (!isRight || !header("Content-Length")) throw new Error(`Unexpected answer: ${beginning}`);
  return head.length + Number(header("Content-Length"));
}

/**
 * Asks over one connection while `hasMore`. It only counts the bytes, in one buffer: `node:http` takes twice as long to
 * receive 3 MB as the Worker does to send them.
 */
function askAgainAndAgain(url: URL, encoding: Encoding, hasMore: () => boolean): Promise<void> {
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const headers = [`Host: ${url.host}`, `Authorization: Bearer ${ADMIN_TOKEN}`, `Accept-Encoding: ${encoding}`];
  const request = [`GET ${url.pathname}${url.search} HTTP/1.1`, ...headers, "", ""].join("\r\n");
  const ask = () => (hasMore() ? socket.write(request) : resolve());
  const buffer = Buffer.alloc(1_000_000);
  let unread = 0;
  function callback(length: number): boolean {
    try {
      unread ||= answerLength(buffer.toString("latin1", 0, Math.min(length, 2_000)), encoding);
      unread -= length;
      if (unread === 0) ask();
    } catch (error) {
      reject(error);
    }
    return true;
  }
  const socket = connect({ host: url.hostname, port: Number(url.port), onread: { buffer, callback } }, ask);
  socket.on("error", reject).on("close", () => reject(new Error("The Worker closed a connection.")));
  return promise.finally(() => socket.destroy());
}

/** Asks so many times, `CLIENTS` at once. */
export async function requestsPerSecond(worker: BenchWorker, path: string, encoding: Encoding, count: number) {
  let left = count;
  const client = () => askAgainAndAgain(new URL(path, worker.url), encoding, () => left-- > 0);
  return count / (await secondsFor(() => Promise.all(Array.from({ length: CLIENTS }, client))));
}

/** Of the whole workerd process, which locally also runs D1 and R2. */
export function residentMb({ workerd }: BenchWorker): number {
  return Number(execFileSync("ps", ["-o", "rss=", "-p", String(workerd.pid)])) / 1024;
}
