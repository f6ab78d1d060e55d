import { execFileSync } from "node:child_process";
import { Agent, get, type IncomingMessage } from "node:http";
import { finished } from "node:stream/promises";
import { secondsFor } from "./timing.ts";
import { ADMIN_TOKEN, type BenchWorker } from "./worker.ts";

export const CLIENTS = 16;

/** Asks so many times, `CLIENTS` at once. It drops the bodies as they come, since `fetch` would be the slower side. */
export async function requestsPerSecond({ url }: BenchWorker, path: string, count: number): Promise<number> {
  const options = { agent: new Agent({ keepAlive: true }), headers: { Authorization: `Bearer ${ADMIN_TOKEN}` } };
  let left = count;
  async function client(): Promise<void> {
    while (left-- > 0) {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        get(url + path, options, resolve).on("error", reject);
      });
      await finished(response.resume());
      if (response.statusCode !== 200) throw new Error(`${path} answered ${response.statusCode}.`);
    }
  }
  const seconds = await secondsFor(() => Promise.all(Array.from({ length: CLIENTS }, client)));
  options.agent.destroy();
  return count / seconds;
}

/** Of the whole workerd process, which locally also runs D1 and R2. */
export function residentMb({ workerd }: BenchWorker): number {
  return Number(execFileSync("ps", ["-o", "rss=", "-p", String(workerd.pid)])) / 1024;
}
