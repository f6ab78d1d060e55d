import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** One Ctrl-C arrives twice: from the terminal, and again from npm. */
const ECHO_MS = 1_000;

/** How much later than its children a process may be handed a signal that went to them all. */
const DELIVERY_MS = 20;

let firstAtMs: number | undefined;

/** Our parent's parent, where the parent is a shell that stays between npm and us, as Debian's does. */
function shellsParent(): string | undefined {
  try {
    return /^Name:\tsh$.*^PPid:\t(\d+)/ms.exec(readFileSync(`/proc/${process.ppid}/status`, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}

/** No signal reaches us when that shell dies of the one that npm hands it, or when npm is killed outright. */
function onNpmEnd(listener: () => void): void {
  if (!/^["']?(tidemark|node bin\/tidemark\.js)\b[^&]*$/.test(process.env.npm_lifecycle_script ?? "")) return;
  const lineage = () => `${process.ppid} ${shellsParent()}`;
  const atStart = lineage();
  setInterval(() => lineage() !== atStart && listener(), 200).unref();
}

/** Resolves on SIGINT or SIGTERM, with the exit code that a shell would give. A second signal exits at once. */
export function stopSignal(): Promise<number> {
  const { promise, resolve } = Promise.withResolvers<number>();
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      const exitCode = 128 + constants.signals[signal];
      firstAtMs ??= Date.now();
      if (Date.now() - firstAtMs > ECHO_MS) process.exit(exitCode);
      resolve(exitCode);
    });
  }
  onNpmEnd(() => resolve(128 + constants.signals.SIGTERM));
  return promise;
}

/**
 * Throws the error again, unless a signal explains it. Ctrl-C ends esbuild, workerd and the simulator too, and
 * what waited for them may fail before we hear of it.
 */
export async function unlessStopped(error: unknown): Promise<undefined> {
  await sleep(DELIVERY_MS);
  // A timer can fire before a waiting signal is read; an immediate cannot.
  await setImmediate();
  if (firstAtMs === undefined) throw error;
}
