import { and, desc, eq, lte } from "drizzle-orm";
import { memoize, range } from "es-toolkit";
import type { ChainContext, Comparison, Subject } from "../../chains/soroban/protocol.ts";
import type { Answer } from "../../chains/soroban/views.ts";
import { accrued, parseTotals, tokenAmounts } from "./math.ts";
import { allMarkets } from "./queries.ts";
import { history, type Market } from "./schema.ts";
import type { MarketState, Params } from "./shapes.ts";
import { type Detail, TOTALS, type Views } from "./views.ts";

export const CALLS_PER_MARKET = 5;

/** Older nodes accrue interest by their own clock, which may be this far from the ledger's close time. */
const CLOCK_SECONDS = 30;
/** Keeps an audit's queries within the smallest budget. */
const MAX_LOOKUPS = 10;

/** Such as "get_reserves of 1:C…". */
export function marketSubject(what: string, market: string): Subject {
  const name = `${what} of ${market}`;
  return { kind: name, number: 0, name };
}

export const unchecked = (subject: Subject, detail: string): Comparison => ({ subject, outcome: "unchecked", detail });

export function compared(subject: Subject, ours: string, theirs: string, ledger: number): Comparison {
  if (ours === theirs) return { subject, outcome: "match" };
  return { subject, outcome: "mismatch", detail: `we have ${ours} at ledger ${ledger}, and the chain has ${theirs}` };
}

/** Why the answer cannot be compared with our rows, or null if it can. */
export function whyNotComparable(chain: ChainContext, answer: Answer<unknown>): string | null {
  if (answer.kind !== "value") return answer.reason;
  return answer.ledger > chain.state.cursor ? `the events of ledger ${answer.ledger} have not come yet` : null;
}

/** Looks up a market's state at the end of a ledger. That takes a query only if the market has changed since. */
function pastStates(chain: ChainContext) {
  let lookups = 0;
  const lookUp = memoize(async (slot: string): Promise<MarketState | null> => {
    const [ledger, market = ""] = slot.split(" ");
    if (++lookups > MAX_LOOKUPS) return null;
    const [row] = await chain.db
      .select()
      .from(history)
      .where(and(eq(history.market, market), lte(history.ledger, Number(ledger))))
      .orderBy(desc(history.at), desc(history.key))
      .limit(1);
    return row && row.ledger > chain.lastUnreadLedger ? row.state : null;
  });
  return async ({ id, state, ledger: changedAt }: Market, ledger: number) =>
    changedAt <= ledger ? state : lookUp(`${ledger} ${id}`);
}

function compareIndexes(
  chain: ChainContext,
  subject: Subject,
  state: MarketState,
  params: Params,
  ledger: number,
  row?: Detail,
) {
  const closedAt = chain.closeTime(ledger);
  if (closedAt === undefined) return unchecked(subject, `the close time of ledger ${ledger} is not known`);
  const show = (indexes?: Record<"supplyIndex" | "borrowIndex", unknown>) =>
    `${indexes?.supplyIndex} and ${indexes?.borrowIndex}`;
  const oursAt = (time: number) => show(accrued(state, params, time * 1000));
  const comparison = compared(subject, oursAt(closedAt), show(row), ledger);
  if (comparison.outcome === "match") return comparison;
  const byOwnClock = range(-CLOCK_SECONDS, CLOCK_SECONDS + 1).some((off) => oursAt(closedAt + off) === show(row));
  return byOwnClock ? unchecked(subject, "the node accrues by its own clock, as those before v27.1 do") : comparison;
}

/** Compares each view's answer with our state as of the ledger that the view ran on. */
export async function reconcileMarkets(
  chain: ChainContext,
  views: Views,
  ids: readonly string[],
): Promise<Comparison[]> {
  const names = Object.keys(TOTALS) as (keyof typeof TOTALS)[];
  const [totals, details] = await Promise.all([
    Promise.all(
      ids.flatMap((id) => names.map(async (name) => ({ id, name, answer: await chain.view(views.total(name, id)) }))),
    ),
    Promise.all(ids.map(async (id) => ({ id, answer: await chain.view(views.details([id])) }))),
  ]);
  await chain.catchUp();
  const markets = await allMarkets(chain.db);
  const stateAt = pastStates(chain);

  async function check<Output>(
    id: string,
    subject: Subject,
    answer: Answer<Output>,
    compare: (state: MarketState, params: Params, value: Output, ledger: number) => Comparison,
  ): Promise<Comparison> {
    const obstacle = whyNotComparable(chain, answer);
    if (obstacle !== null || answer.kind !== "value") return unchecked(subject, `${obstacle}`);
    const market = markets.get(id);
    const state = market && (await stateAt(market, answer.ledger));
    if (state && market.params && market.paramsLedger <= answer.ledger) {
      return compare(state, market.params, answer.value, answer.ledger);
    }
    return unchecked(subject, `the market's state at ledger ${answer.ledger} is not known`);
  }

  return Promise.all([
    ...totals.map(({ id, name, answer }) => {
      const subject = marketSubject(TOTALS[name], id);
      return check(id, subject, answer, (state, { assetDecimals }, value, ledger) =>
        compared(subject, `${tokenAmounts(parseTotals(state), assetDecimals)[name]}`, value, ledger),
      );
    }),
    ...details.map(({ id, answer }) => {
      const subject = marketSubject("get_market_indexes_detailed", id);
      return check(id, subject, answer, (state, params, [row], ledger) =>
        compareIndexes(chain, subject, state, params, ledger, row),
      );
    }),
  ]);
}
