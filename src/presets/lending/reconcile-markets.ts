import { and, desc, eq, lte } from "drizzle-orm";
import { memoize, range } from "es-toolkit";
import type { Finding, Visit } from "../../chains/soroban/projection.ts";
import { gapsOf } from "../../chains/soroban/state.ts";
import type { Answer } from "../../chains/soroban/views.ts";
import { accrued, amountsOf, totalsOf } from "./math.ts";
import { allMarkets } from "./queries.ts";
import { history, type Market } from "./schema.ts";
import type { MarketState, Params } from "./shapes.ts";
import { type Detail, TOTALS, type Views } from "./views.ts";

export const CALLS_PER_MARKET = 5;

/** How far the clock of a node that accrues by its own may be from the ledger's. */
const CLOCK_SECONDS = 30;
/** Keeps an audit's queries within the smallest budget. */
const MAX_LOOKUPS = 10;

export const unchecked = (subject: string, detail: string): Finding => ({ subject, outcome: "unchecked", detail });

export function compared(subject: string, ours: string, theirs: string, ledger: number): Finding {
  if (ours === theirs) return { subject, outcome: "match" };
  return { subject, outcome: "mismatch", detail: `we have ${ours} at ledger ${ledger}, and the chain has ${theirs}` };
}

/** Why the answer cannot be held against our rows, which a view that could not be called never counts as matching. */
export function flawOf(visit: Visit, answer: Answer<unknown>): string | null {
  if (answer.kind !== "value") return answer.reason;
  return answer.ledger > visit.state.cursor ? `the events of ledger ${answer.ledger} have not come yet` : null;
}

/** Markets as they stood at the end of a ledger, which is rarely any but the latest. */
function pastStates(visit: Visit) {
  const lastUnread = (gapsOf(visit.state).at(-1)?.[1] ?? 0) - 1;
  let lookups = 0;
  const lookUp = memoize(async (slot: string): Promise<MarketState | null> => {
    const [ledger, market = ""] = slot.split(" ");
    if (++lookups > MAX_LOOKUPS) return null;
    const [row] = await visit.db
      .select()
      .from(history)
      .where(and(eq(history.market, market), lte(history.ledger, Number(ledger))))
      .orderBy(desc(history.at), desc(history.key))
      .limit(1);
    return row && row.ledger > lastUnread ? row.state : null;
  });
  return async ({ id, state, ledger: changedAt }: Market, ledger: number) =>
    changedAt <= ledger ? state : lookUp(`${ledger} ${id}`);
}

function compareIndexes(
  visit: Visit,
  subject: string,
  state: MarketState,
  params: Params,
  ledger: number,
  row?: Detail,
) {
  const closedAt = visit.closeTime(ledger);
  if (closedAt === undefined) return unchecked(subject, `the close time of ledger ${ledger} is not known`);
  const show = (indexes?: Record<"supplyIndex" | "borrowIndex", unknown>) =>
    `${indexes?.supplyIndex} and ${indexes?.borrowIndex}`;
  const oursAt = (time: number) => show(accrued(state, params, time * 1000));
  const finding = compared(subject, oursAt(closedAt), show(row), ledger);
  if (finding.outcome === "match") return finding;
  const byOwnClock = range(-CLOCK_SECONDS, CLOCK_SECONDS + 1).some((off) => oursAt(closedAt + off) === show(row));
  return byOwnClock ? unchecked(subject, "the node accrues by its own clock, as those before v27.1 do") : finding;
}

/** Each view against our state as of the very ledger that it ran on. */
export async function reconcileMarkets(visit: Visit, views: Views, ids: readonly string[]): Promise<Finding[]> {
  const names = Object.keys(TOTALS) as (keyof typeof TOTALS)[];
  const [totals, details] = await Promise.all([
    Promise.all(
      ids.flatMap((id) => names.map(async (name) => ({ id, name, answer: await visit.view(views.total(name, id)) }))),
    ),
    Promise.all(ids.map(async (id) => ({ id, answer: await visit.view(views.details([id])) }))),
  ]);
  await visit.catchUp();
  const markets = await allMarkets(visit.db);
  const stateAt = pastStates(visit);

  async function check<Output>(
    id: string,
    subject: string,
    answer: Answer<Output>,
    compare: (state: MarketState, params: Params, value: Output, ledger: number) => Finding,
  ): Promise<Finding> {
    const flaw = flawOf(visit, answer);
    if (flaw !== null || answer.kind !== "value") return unchecked(subject, `${flaw}`);
    const market = markets.get(id);
    const state = market && (await stateAt(market, answer.ledger));
    if (state && market.params && market.paramsLedger <= answer.ledger) {
      return compare(state, market.params, answer.value, answer.ledger);
    }
    return unchecked(subject, `the market's state at ledger ${answer.ledger} is not known`);
  }

  return Promise.all([
    ...totals.map(({ id, name, answer }) => {
      const subject = `${TOTALS[name]} of ${id}`;
      return check(id, subject, answer, (state, { assetDecimals }, value, ledger) =>
        compared(subject, `${amountsOf(totalsOf(state), assetDecimals)[name]}`, value, ledger),
      );
    }),
    ...details.map(({ id, answer }) => {
      const subject = `get_market_indexes_detailed of ${id}`;
      return check(id, subject, answer, (state, params, [row], ledger) =>
        compareIndexes(visit, subject, state, params, ledger, row),
      );
    }),
  ]);
}
