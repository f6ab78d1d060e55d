import { setTimeout as sleep } from "node:timers/promises";

const PROBE_TIMEOUT_MS = 3_000;
const PROBE_EVERY_MS = 250;

async function untilUnresponsive(url: string, signal: AbortSignal): Promise<void> {
  for (;;) {
    await sleep(PROBE_EVERY_MS, undefined, { signal });
    const probe = fetch(`${url}/admin/`, { method: "HEAD", signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    const error = await probe.catch((thrown: Error) => thrown);
    if (error instanceof Error && error.name === "TimeoutError") return;
  }
}

/**
 * Waits for work in workerd, but only as long as workerd answers. On a SIGTERM of its own, as when the whole process
 * group gets one, workerd keeps its port but accepts nothing more, and it stays so while any WebSocket is open.
 */
export async function whileResponsive(url: string, work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, untilUnresponsive(url, done.signal)]).finally(() => done.abort());
}
