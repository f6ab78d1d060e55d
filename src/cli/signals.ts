import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** One Ctrl-C arrives twice, from the terminal and from npm, so signals this close together count as one. */
const ECHO_MS = 1_000;

/** A signal to the process group may reach this process up to this long after it has reached the children. */
const DELIVERY_MS = 20;

let firstAtMs: number | undefined;

/** The grandparent's pid, if the parent is a shell. Debian's `sh` stays between npm and the script that it runs. */
function shellsParent(): string | undefined {
  try {
    return /^Name:\tsh$.*^PPid:\t(\d+)/ms.exec(readFileSync(`/proc/${process.ppid}/status`, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}

/** Polls for the end of npm: its shell does not forward signals, and an npm that is killed sends none. */
function onNpmEnd(listener: () => void): void {
  if (!/^["']?(tidemark|node bin\/tidemark\.js)\b[^&]*$/.test(process.env.npm_lifecycle_script ?? "")) return;
  const ancestors = () => `${process.ppid} ${shellsParent()}`;
  const atStart = ancestors();
  setInterval(() => ancestors() !== atStart && listener(), 200).unref();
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
 * Throws the error again, unless a stop signal explains it. Ctrl-C ends esbuild, workerd and the simulator too, so a
 * call to one of them may fail before this process has received the signal.
 */
export async function unlessStopped(error: unknown): Promise<undefined> {
  await sleep(DELIVERY_MS);
  // A timer can fire before a waiting signal is read; an immediate cannot.
  await setImmediate();
  if (firstAtMs === undefined) throw error;
}
