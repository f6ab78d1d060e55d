import { delay } from "es-toolkit";
import type { Client } from "../client.ts";
import { withRetries } from "./remote.ts";

/** How long an abandoned backup can keep anything waiting. */
export const HOLD_SECONDS = 30;

const RENEW_MS = 8_000;

/** Does the work while these sources, or the cycle, wait. The hold is renewed meanwhile, and ends by itself otherwise. */
export async function whileHeld<Result>(
  client: Client,
  held: { sources: readonly string[]; cycle: boolean },
  work: () => Promise<Result>,
): Promise<Result> {
  const hold = (seconds: number) => client.post("/admin/backup/hold", { ...held, seconds });
  const ended = new AbortController();
  async function keepRenewing(): Promise<void> {
    for (;;) {
      await delay(RENEW_MS, { signal: ended.signal });
      await hold(HOLD_SECONDS).catch(() => {});
    }
  }
  const renewing = keepRenewing().catch(() => {});
  try {
    await withRetries(() => hold(HOLD_SECONDS));
    return await work();
  } finally {
    ended.abort();
    await renewing;
    await hold(0).catch(() => {});
  }
}
