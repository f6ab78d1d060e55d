// Adds up events by interval. The sums are a projected table, so that reorgs and rebuilds keep them right.

import { integer, text } from "drizzle-orm/sqlite-core";
import { floorTo } from "../../../../core/time.ts";
import type { RowCache } from "../../../../store/row-cache.ts";
import { engineTable, tablePerSource } from "../../../../store/table.ts";
import type { ProjectionContext } from "../../../../sync/stream/definition.ts";
import { EventError } from "../../../../sync/stream/errors.ts";
import type { EventsConfig } from "../config.ts";
import type { Delivery } from "../handlers/deliveries.ts";
import { describeFailure } from "../handlers/run-handler.ts";
import type { SeriesRule } from "./config.ts";

/** D1 bills rows, so all of a source's series share one. An interval without events has none. */
export const sumsTable = tablePerSource("sums", (name) =>
  engineTable(name, {
    ts: integer().primaryKey(),
    /** Decimal integers of any size, by the series' id. */
    sums: text({ mode: "json" }).$type<Record<string, `${bigint}`>>().notNull(),
  }),
);

export const sumIn = (sums: Record<string, `${bigint}`> | undefined, id: string): `${bigint}` =>
  sums && Object.hasOwn(sums, id) ? (sums[id] as `${bigint}`) : "0";

function amountOf({ value }: SeriesRule, { event }: Delivery): bigint {
  if (!value) return 1n;
  const amount = value({ event }) ?? 0n;
  if (typeof amount === "bigint") return amount;
  if (Number.isSafeInteger(amount)) return BigInt(amount);
  const given = typeof amount === "number" ? amount : `a value of type ${typeof amount}`;
  throw new Error(`\`value\` gave ${given}. Give a bigint, which \`decimals\` scales, or undefined to skip the event`);
}

/** The sums of one batch. They are kept by block, since the handlers may stop short of the batch's end. */
export class BatchSums {
  readonly #config: EventsConfig;
  readonly #blocks: { blockStart: number; time: number; amounts: bigint[] }[] = [];
  #failure: { delivery: Delivery; rule: SeriesRule; error: unknown } | undefined;

  constructor(config: EventsConfig) {
    this.#config = config;
  }

  /** Passes the parts on once it has added them up, which is before a handler can change an event. */
  *adding(parts: Iterable<Delivery[]>): Generator<Delivery[]> {
    const { series } = this.#config;
    const byEvent = Map.groupBy(series.entries(), ([, { event }]) => event);
    for (const part of parts) {
      for (const delivery of part) {
        const rules = byEvent.get(delivery.subscription.name);
        if (rules && !this.#failure) this.#add(delivery, rules);
      }
      yield part;
    }
  }

  #add(delivery: Delivery, rules: readonly [place: number, SeriesRule][]): void {
    let block = this.#blocks.at(-1);
    if (block?.blockStart !== delivery.blockStart) {
      block = { blockStart: delivery.blockStart, time: delivery.log.timestamp, amounts: [] };
      this.#blocks.push(block);
    }
    for (const [place, rule] of rules) {
      try {
        block.amounts[place] = (block.amounts[place] ?? 0n) + amountOf(rule, delivery);
      } catch (error) {
        this.#failure ??= { delivery, rule, error };
      }
    }
  }

  /** Adds the batch's first `applied` logs to the stored sums. Throws an `EventError` if a `value` failed on one. */
  async store(rows: RowCache, applied: number, { host }: ProjectionContext): Promise<void> {
    const { id: source, interval, series, private: isPrivate } = this.#config;
    if (this.#failure && this.#failure.delivery.blockStart < applied) {
      const { delivery, rule, error } = this.#failure;
      const describe = (hidden: boolean) =>
        describeFailure(delivery, error, host.redact, hidden, `The series ${rule.id}`);
      if (isPrivate) host.log.error(describe(false), { source });
      throw new EventError(delivery.log, describe(isPrivate));
    }

    const done = this.#blocks.filter(({ blockStart, amounts }) => blockStart < applied && amounts.some(Boolean));
    const intervals = Map.groupBy(done, ({ time }) => floorTo(time, interval));
    const table = rows.table(sumsTable(source));
    for (const ts of intervals.keys()) table.want({ ts });
    await rows.load();
    for (const [ts, blocks] of intervals) {
      const before = table.get({ ts })?.sums;
      const sums = series.map(({ id }, place) => {
        const sum = blocks.reduce((total, { amounts }) => total + (amounts[place] ?? 0n), BigInt(sumIn(before, id)));
        return [id, String(sum)];
      });
      table.put({ ts, sums: Object.fromEntries(sums) });
    }
  }
}
