import { formatUnits } from "viem";
import type { Aggregate, AnySeries, Sample } from "./model.ts";
import { decimalText, hasValue, valueText } from "./values.ts";

/** An average is cut off this many digits after those that the series has. */
const AVERAGE_DIGITS = 18;

/** Reduces one series' points in one period to one value. Integers from a chain stay exact. */
export class Tally {
  /** The point that was chosen, unless the aggregate is a sum or an average. */
  point: Sample | undefined;
  /** Whether any of the points has no value. */
  lacksValue = false;
  /** How many points it was given. */
  points = 0;
  readonly #agg: Aggregate;
  #count = 0;
  /** The sum, the least or the greatest so far: a number for a derived series, and else an integer. */
  #total: bigint | number | undefined;

  constructor(agg: Aggregate) {
    this.#agg = agg;
  }

  /** Takes the points oldest first. */
  add(sample: Sample): void {
    const agg = this.#agg;
    const { reading } = sample;
    this.points += 1;
    if (agg === "last" || agg === "first") {
      if (agg === "last" || !this.point) this.point = sample;
      this.lacksValue = !hasValue(this.point.reading);
      return;
    }
    if (!hasValue(reading)) {
      this.lacksValue = true;
      return;
    }
    if (typeof reading === "string") sample.integer ??= BigInt(reading);
    const value = sample.integer ?? (reading as number);
    const total = this.#total;
    this.#count += 1;
    if (agg === "sum" || agg === "avg") {
      this.#total = total === undefined ? value : (total as bigint) + (value as bigint);
    } else if (total === undefined || (agg === "min" ? value < total : value > total)) {
      this.#total = value;
      this.point = sample;
    }
  }

  /** Null for an average, which need not be an integer, and for a derived series. */
  get raw(): string | null {
    return typeof this.#total === "bigint" && this.#agg !== "avg" ? String(this.#total) : null;
  }

  value(series: AnySeries): string | null {
    const total = this.#total;
    if (total === undefined) return valueText(this.point?.reading, series);
    const count = this.#agg === "avg" ? this.#count : 1;
    if (typeof total === "number") return Number.isFinite(total) ? decimalText(total / count) : null;
    const digits = count > 1 ? AVERAGE_DIGITS : 0;
    return formatUnits((total * 10n ** BigInt(digits)) / BigInt(count), (series.decimals ?? 0) + digits);
  }
}
