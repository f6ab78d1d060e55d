import { createLogger } from "../../core/log.ts";
import { formatDuration } from "../../core/time.ts";
import { type ServeFlags, serve } from "../local/serve.ts";
import { print } from "../output.ts";

/** For a server: real networks only, and nothing but log lines on the output. */
export function schedule(flags: ServeFlags): Promise<void> {
  return serve(flags, "real", print, async (server) => {
    const { url, settings } = await server.start();
    const [every, offset] = [settings.CYCLE_EVERY, settings.CYCLE_OFFSET].map(formatDuration);
    const log = createLogger(settings, String);
    log.info("Schedule started", { url, every, offset });
    await server.stopped;
    log.info("Stopping");
  });
}
