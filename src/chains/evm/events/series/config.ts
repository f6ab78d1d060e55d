import { z } from "zod";
import { seriesId } from "../../../../sync/grid/series.ts";
import type { Sum } from "../../../../sync/series/model.ts";
import type { Contracts, Events, EvmEvent } from "../types.ts";

type Amount = bigint | number | null | undefined;

interface Named<Name> {
  id: string;
  /** Such as `"Pair:Swap"`. */
  event: Name;
  unit?: string;
  description?: string;
}

interface Summed<Event> {
  /** The integer that an event adds, or `undefined` to skip it. It must depend on the event alone. */
  value(input: { event: Event }): Amount;
  /** The value is the sum divided by ten to this power. */
  decimals: number;
}

/** Without `value`, the series counts the events. */
interface Counted {
  value?: undefined;
  decimals?: 0;
}

export type EventSeriesConfig<All extends Contracts = Contracts> = {
  [Name in keyof Events<All>]: Named<Name> & (Summed<Events<All>[Name]> | Counted);
}[keyof Events<All>];

export interface SeriesRule extends Sum {
  value?: Summed<EvmEvent>["value"];
}

/** Enough for the product of two amounts. */
const MAX_DECIMALS = 154;
const DECIMALS_HINT = `expected a whole number from 0 to ${MAX_DECIMALS}, such as 18`;

export const seriesRule = z
  .strictObject({
    id: seriesId,
    event: z.string('expected a contract and an event, such as "Token:Transfer"'),
    value: z
      .custom<SeriesRule["value"]>(
        (value) => typeof value === "function" && value.constructor.name !== "AsyncFunction",
        "expected a function that is not async, such as ({ event }) => event.args.value",
      )
      .optional(),
    decimals: z.int(DECIMALS_HINT).min(0, DECIMALS_HINT).max(MAX_DECIMALS, DECIMALS_HINT).optional(),
    unit: z.string().optional(),
    description: z.string().optional(),
  })
  .refine(({ value, decimals }) => !value || decimals !== undefined, {
    path: ["decimals"],
    error: "expected the decimals of what `value` gives, such as 18",
  })
  .refine(({ value, decimals }) => value || !decimals, {
    path: ["value"],
    error: "expected the amount to add up, since a count has no decimals",
  })
  .transform(({ decimals = 0, unit = null, description = null, ...rule }): SeriesRule => {
    return { ...rule, key: rule.id, decimals, unit, description };
  });
