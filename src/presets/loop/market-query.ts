import { z } from "zod";
import { wholeNumber } from "../../core/settings.ts";
import { DAY, instant } from "../../core/time.ts";
import { timeParameter } from "../../server/schemas.ts";

/** The longest quarter. For Loop's largest market that is some 10 MB of JSON. */
export const MAX_HOURS = 92 * 24;

/** `to=2025-06-30` means all of that day, for hourly rows as for daily ones. */
const wholeDay = (text: unknown) => (/^\d{4}-\d\d-\d\d$/.test(String(text)) ? `${text}T23:59:59Z` : text);

export const DEFAULT_SPAN = 7 * DAY;

export const marketQuery = z.object({
  interval: z
    .enum(["1d", "1h"])
    .default("1d")
    .meta({ description: "Days are read from R2 alone, and hours from the database." }),
  from: timeParameter("The first day or hour. By default all days, or a week of hours."),
  to: z
    .preprocess(wholeDay, instant)
    .optional()
    .meta({ description: "The last day or hour. A date is all of that day." }),
  vault: z
    .string()
    .optional()
    .meta({ description: "Only this vault's rows. With `format=csv` it implies `table=vaults`." }),
  format: z.string().optional().meta({ description: "`csv`; anything else is JSON." }),
  table: z.enum(["market", "vaults"]).optional().meta({ description: "Whose rows the CSV holds." }),
  columns: z
    .literal("all")
    .optional()
    .meta({ description: "Adds the columns after `active_vaults` to the daily CSV." }),
  limit: wholeNumber(1, MAX_HOURS).optional().meta({ description: "Hours to a page." }),
  cursor: instant.optional().meta({ description: "The `next` of the page before." }),
});

export type MarketQuery = z.output<typeof marketQuery>;
