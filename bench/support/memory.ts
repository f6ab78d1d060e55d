import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { BenchWorker } from "./worker.ts";

const SAMPLE_EVERY_MS = 250;

interface HeapUsage {
  usedSize: number;
  embedderHeapUsedSize: number;
  backingStorageSize: number;
}

/** Speaks the DevTools protocol with the Worker's isolate, one request at a time. */
async function openInspector({ workerd }: BenchWorker) {
  const { host } = await workerd.miniflare.getInspectorURL();
  const socket = new WebSocket(`ws://${host}/core:user:tidemark`);
  await once(socket, "open");
  let id = 0;
  return {
    ask<Result>(method: string): Promise<Result> {
      const { promise, resolve, reject } = Promise.withResolvers<Result>();
      const listen = ({ data }: MessageEvent) => {
        const reply = JSON.parse(data);
        if (reply.id !== id) return;
        socket.removeEventListener("message", listen);
        if (reply.error) reject(new Error(`${method}: ${reply.error.message}`));
        else resolve(reply.result);
      };
      socket.addEventListener("message", listen);
      socket.send(JSON.stringify({ id: ++id, method }));
      return promise;
    },
    [Symbol.dispose]: () => socket.close(),
  };
}

/**
 * The most MB that the isolate was seen to hold during the work, heap and buffers together. By default garbage is
 * collected before each sample: local workerd has no limit, so it lets lie what the cloud would collect.
 */
export async function peakMegabytes(
  worker: BenchWorker,
  work: () => Promise<unknown>,
  { collect = true } = {},
): Promise<number> {
  using inspector = await openInspector(worker);
  let peak = 0;
  async function sample(): Promise<void> {
    if (collect) await inspector.ask("HeapProfiler.collectGarbage");
    const heap = await inspector.ask<HeapUsage>("Runtime.getHeapUsage");
    peak = Math.max(peak, heap.usedSize + heap.embedderHeapUsedSize + heap.backingStorageSize);
    await sleep(collect ? SAMPLE_EVERY_MS : SAMPLE_EVERY_MS / 10);
  }
  // An idle isolate does not answer, so the last sample is not waited for.
  const ended = work().then(() => true);
  while (!(await Promise.race([ended, sample()])));
  return peak / 1e6;
}

/** Starts a Worker whose heap is limited, as an isolate's is to 128 MB in the cloud, so that V8 collects in time. */
export function withHeapLimit(megabytes: number, start: () => Promise<BenchWorker>): Promise<BenchWorker> {
  process.env.MINIFLARE_WORKERD_V8_FLAGS = `--max-old-space-size=${megabytes}`;
  return start().finally(() => delete process.env.MINIFLARE_WORKERD_V8_FLAGS);
}
