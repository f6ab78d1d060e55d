import { date, toSeconds } from "../../../dashboard/format.ts";
import { addDays, type Dated, mondayOf } from "../days.ts";
import type { Figure } from "../metrics.ts";

/** Every day or week from the first to the last, so that one without a row is drawn as a gap. */
function axis(days: readonly string[], step: number, slotOf: (day: string) => string) {
  const sorted = days.map(slotOf).sort();
  const slots: string[] = [];
  for (let day = sorted[0]; day && day <= (sorted.at(-1) as string); day = addDays(day, step)) slots.push(day);
  return {
    slots,
    x: slots.map(toSeconds),
    /** One column of the rows. Of several rows in a slot, the last counts. */
    of<Name extends string>(rows: readonly (Dated & Record<NoInfer<Name>, Figure>)[], column: Name): Figure[] {
      const values = new Map(rows.map((row) => [slotOf(row.day), row[column]]));
      return slots.map((slot) => values.get(slot) ?? null);
    },
  };
}

const daysOf = (rows: readonly Dated[]) => rows.map(({ day }) => day);

export const dayAxis = (rows: readonly Dated[]) => axis(daysOf(rows), 1, (day) => day);

export const weekAxis = (rows: readonly Dated[]) => axis(daysOf(rows), 7, mondayOf);

export const weekOf = (monday: number | string): string => `Week of ${date(monday)}`;
