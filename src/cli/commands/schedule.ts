import { createLogger } from "../../engine/log.ts";
import { formatDuration } from "../../engine/time.ts";
import { createServer, type ServeFlags } from "../local/serve.ts";
import { print } from "../output.ts";
import { stopSignal } from "../signals.ts";

/** For a server: real networks only, and nothing but log lines on the output. */
export async function schedule(flags: ServeFlags): Promise<void> {
  const stopped = stopSignal();
  const server = await createServer(flags, "real", print);
  try {
    const { client, settings } = await server.start();
    const [every, offset] = [settings.CYCLE_EVERY, settings.CYCLE_OFFSET].map(formatDuration);
    const log = createLogger(settings, String);
    log.info("Schedule started", { url: client.url, every, offset });
    await stopped;
    log.info("Stopping after the current step");
  } finally {
    await server.stop();
  }
}
