import type { Settings } from "../../core/settings.ts";
import { floorTo, MINUTE, nowSeconds } from "../../core/time.ts";

export interface Cron {
  /** No tick begins after the call, and none is under way once it returns. */
  stop(): Promise<void>;
}

/** Ticks as Cloudflare's cron would, which nothing does locally: each minute, and at each cycle's own second. */
export function startCron(tick: () => Promise<void>, settings: Settings, waitsForCycle = false): Cron {
  const { CYCLE_EVERY, CYCLE_OFFSET } = settings;
  const nextCycle = () => floorTo(nowSeconds() - CYCLE_OFFSET, CYCLE_EVERY) + CYCLE_OFFSET + CYCLE_EVERY;
  const firstTick = waitsForCycle ? nextCycle() : 0;
  const underWay = new Set<Promise<unknown>>();
  let timer: ReturnType<typeof setTimeout>;
  const arm = () => {
    const at = Math.min(floorTo(nowSeconds(), MINUTE) + MINUTE, nextCycle());
    const fire = () => {
      arm();
      if (at < firstTick) return;
      const ticking: Promise<unknown> = tick().finally(() => underWay.delete(ticking));
      underWay.add(ticking);
    };
    timer = setTimeout(fire, at * 1000 + 100 - Date.now());
  };
  arm();
  return {
    async stop() {
      clearTimeout(timer);
      await Promise.all(underWay);
    },
  };
}
