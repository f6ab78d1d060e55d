import { z } from "zod";
import { type Freshness, freshnessAt, type Mark } from "../core/freshness.ts";
import { delay, describeDuration, nowSeconds } from "../core/time.ts";
import type { ApiContext } from "./context.ts";
import { ApiError } from "./errors.ts";
import { time } from "./schemas.ts";

export const freshnessSchema = z
  .object({
    through: time.nullable().meta({ description: "The tidemark: nothing is missing up to here" }),
    lagSeconds: z.int().nullable().meta({ description: "How long the oldest undone work has been due" }),
    ageSeconds: z.int().nullable().meta({ description: "How long ago `through` is" }),
    stale: z.boolean(),
    complete: z.boolean().meta({ description: "False when the range asked for has a hole" }),
  })
  .meta({ id: "Freshness" });

/** The query parameter that every data route takes. */
export const freshnessQuery = {
  maxLag: delay.optional().meta({ description: "Answer 503 if the lag is greater than this, such as `15m`." }),
};

export const FRESHNESS_HEADERS = {
  through: "Tidemark-Through",
  lagSeconds: "Tidemark-Lag-Seconds",
  ageSeconds: "Tidemark-Age-Seconds",
  stale: "Tidemark-Stale",
  complete: "Tidemark-Complete",
} as const;

/** A cached answer states a freshness that is this much out of date at most. */
const MAX_AGE_SECONDS = 30;

/** Every data route ends here: it repeats the freshness in headers, limits caching, and enforces `maxLag`. */
export function stateFreshness(c: ApiContext, mark: Mark, maxLag: number | undefined, now = nowSeconds()): Freshness {
  const freshness = freshnessAt(mark, now);
  for (const [field, header] of Object.entries(FRESHNESS_HEADERS)) {
    c.header(header, String(freshness[field as keyof Freshness]));
  }
  c.header("Cache-Control", maxLag === undefined ? `public, max-age=${MAX_AGE_SECONDS}` : "no-store");

  const { lagSeconds } = freshness;
  if (maxLag !== undefined && (lagSeconds === null || lagSeconds > maxLag)) {
    const lag = lagSeconds === null ? "has not finished its first sync" : `is ${describeDuration(lagSeconds)} behind`;
    throw new ApiError(503, "stale", `The data ${lag}, and maxLag is ${describeDuration(maxLag)}.`);
  }
  return freshness;
}
