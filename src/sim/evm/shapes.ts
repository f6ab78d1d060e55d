/** Chains whose rhythm is unlike Ethereum's or BNB Chain's. Each begins a year before `now`. */
import type { TimelineSpec } from "./spec.ts";

const DAY = 86_400;

const steady = (now: number, blockMs: number): TimelineSpec => ({
  genesis: { time: now - 365 * DAY },
  eras: [{ firstBlock: 0, blockMs }],
});

export const SHAPES = {
  "a 2 s chain": (now) => steady(now, 2_000),
  "a 0.25 s chain with bursts": (now) => ({
    ...steady(now, 250),
    lateBlocks: { perHour: 20, meanDelayMs: 300 },
    // About once a day, 5,000 blocks come at five times the speed.
    bursts: Array.from({ length: 360 }, (_, day) => ({ block: 100_000 + day * 350_000, count: 5_000, blockMs: 50 })),
  }),
  "a 6 s chain that halts for a day": (now) => ({
    ...steady(now, 6_000),
    lateBlocks: { perHour: 2, meanDelayMs: 3_000 },
    halts: [{ block: (360 * DAY) / 6, seconds: DAY }],
  }),
} satisfies Record<string, (now: number) => TimelineSpec>;
