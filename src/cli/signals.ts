import { constants } from "node:os";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** One Ctrl-C arrives twice: from the terminal, and again from npm. */
const ECHO_MS = 1_000;

/** npm hands a signal to the shell that it started us with, and some shells just die of it. */
function onShellEnd(listener: () => void): void {
  const isNpmScript = /^["']?(tidemark|node src\/cli\/main\.ts)\b[^&]*$/.test(process.env.npm_lifecycle_script ?? "");
  const shell = process.ppid;
  if (isNpmScript) setInterval(() => process.ppid !== shell && listener(), 200).unref();
}

/** Resolves on SIGINT or SIGTERM, with the exit code that a shell would give. A second signal exits at once. */
export function stopSignal(): Promise<number> {
  const { promise, resolve } = Promise.withResolvers<number>();
  let firstAtMs: number | undefined;
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      const exitCode = 128 + constants.signals[signal];
      firstAtMs ??= Date.now();
      if (Date.now() - firstAtMs > ECHO_MS) process.exit(exitCode);
      resolve(exitCode);
    });
  }
  onShellEnd(() => resolve(128 + constants.signals.SIGTERM));
  return promise;
}
