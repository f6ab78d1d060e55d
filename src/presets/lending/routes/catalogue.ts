import { formatUnits } from "viem";
import { z } from "zod";
import { decimal } from "../../../server/schemas.ts";
import type { Database } from "../../../store/database.ts";
import { byId } from "../queries.ts";
import { type Market, markets, type Watch, watch } from "../schema.ts";

export const quantity = z
  .object({
    raw: z.string().meta({ description: "The integer as the contracts hold it" }),
    value: decimal.nullable().meta({ description: "Scaled. Null only if the token's decimals are not known" }),
  })
  .meta({ id: "Quantity" });

export type Quantity = z.infer<typeof quantity>;

type Digits = string | bigint;

export function scaled(raw: Digits, decimals: number | undefined): Quantity {
  return { raw: `${raw}`, value: decimals === undefined ? null : formatUnits(BigInt(raw), decimals) };
}

/** Shares, indexes and rates. */
export const ray = (raw: Digits): Quantity => scaled(raw, 27);

/** USD and health factors. */
export const wad = (raw: Digits): Quantity => scaled(raw, 18);

export function orNull<Input, Output>(
  input: Input | null | undefined,
  convert: (input: Input) => Output,
): Output | null {
  return input === null || input === undefined ? null : convert(input);
}

export const marketLabel = { market: z.string(), symbol: z.string().nullable() };

/** The markets and what was last polled: what every answer needs to name and scale its amounts. */
export class Catalogue {
  readonly markets: Map<string, Market>;
  readonly watch: Watch | undefined;

  constructor(rows: readonly Market[], [polled]: readonly Watch[]) {
    this.markets = byId(rows);
    this.watch = polled;
  }

  static queries(db: Database) {
    return [db.select().from(markets).orderBy(markets.id), db.select().from(watch)] as const;
  }

  static async load(db: Database): Promise<Catalogue> {
    return new Catalogue(...(await db.batch(Catalogue.queries(db))));
  }

  decimals(market: string | null): number | undefined {
    return this.markets.get(market ?? "")?.params?.assetDecimals;
  }

  tokens(market: string | null, raw: Digits | null): Quantity | null {
    return orNull(raw, (digits) => scaled(digits, this.decimals(market)));
  }

  symbol(market: string | null): string | null {
    return this.watch?.symbols[this.markets.get(market ?? "")?.asset ?? ""] ?? null;
  }

  label(market: string) {
    return { market, symbol: this.symbol(market) };
  }
}
