import type { WalRecord } from "../../../chains/wal/verify.ts";
import { type Database, inList } from "../../../store/database.ts";
import type { Findings } from "../../../sync/stream/findings.ts";
import { money, quantity } from "./position.ts";
import { enginePositions, type Position } from "./schema.ts";

const MAX_POSITIONS = 10_000;

/** Each fill has two sides at one price, so over a market the sizes come to nothing, and so does the cash. */
function balances(positions: readonly Pick<Position, "size" | "cost" | "realizedPnl">[]): boolean {
  let [sizes, cash] = [0n, 0n];
  for (const position of positions) {
    const [size, cost] = [quantity.parse(position.size), money.parse(position.cost)];
    sizes += size;
    cash += money.parse(position.realizedPnl) - (size < 0n ? -cost : cost);
  }
  return sizes === 0n && cash === 0n;
}

/** Checks the positions of the markets that these records name, without replaying their history. */
export async function checkBalance(db: Database, records: readonly WalRecord[]): Promise<Findings> {
  const { market, size, cost, realizedPnl } = enginePositions;
  const namedBy = new Map(records.map(({ seq, payload }) => [String(payload.market), seq]));
  const rows = await db
    .select({ market, size, cost, realizedPnl })
    .from(enginePositions)
    .where(inList(market, namedBy.keys()))
    .orderBy(market)
    .limit(MAX_POSITIONS + 1);

  const markets = [...Map.groupBy(rows, (row) => row.market)];
  const cutShort = rows.length > MAX_POSITIONS && markets.pop();
  // Findings are public and the markets' names are not, so a market is named by one of its records.
  const mismatches = markets
    .filter(([, positions]) => !balances(positions))
    .map(([name]) => {
      const number = namedBy.get(name) as number;
      return {
        kind: "row",
        number,
        text: `The rows of engine_positions in the market of record ${number} do not balance.`,
      };
    });
  return {
    mismatches,
    unchecked: cutShort ? [`Positions beyond the first ${MAX_POSITIONS} need a whole audit.`] : [],
  };
}
