import type { Settings } from "../../engine/settings.ts";
import { floorTo, MINUTE, nowSeconds } from "../../engine/time.ts";

/** Ticks as Cloudflare's cron would, which nothing does locally: each minute, and at each cycle's own second. */
export function startCron(tick: () => void, settings: Settings, waitsForCycle = false): () => void {
  const { CYCLE_EVERY, CYCLE_OFFSET } = settings;
  const nextCycle = () => floorTo(nowSeconds() - CYCLE_OFFSET, CYCLE_EVERY) + CYCLE_OFFSET + CYCLE_EVERY;
  const firstTick = waitsForCycle ? nextCycle() : 0;
  let timer: ReturnType<typeof setTimeout>;
  const arm = () => {
    const at = Math.min(floorTo(nowSeconds(), MINUTE) + MINUTE, nextCycle());
    const fire = () => {
      if (at >= firstTick) tick();
      arm();
    };
    timer = setTimeout(fire, at * 1000 + 100 - Date.now());
  };
  arm();
  return () => clearTimeout(timer);
}
