import { z } from "zod";
import type { Database } from "../../../store/database.ts";
import { byId } from "../queries.ts";
import { type Market, markets, type Watch, watch } from "../schema.ts";
import { type Digits, orNull, type Quantity, scaled } from "./quantity.ts";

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
