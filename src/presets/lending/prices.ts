import { chunk, uniqBy } from "es-toolkit";
import type { ChainContext } from "../../chains/soroban/protocol.ts";
import type { Market, Price } from "./schema.ts";
import type { Detail, Views } from "./views.ts";

/** The most that the controller takes in one call. A node's budget for simulating the call may allow fewer. */
export const MAX_MARKETS_PER_CALL = 256;

const refused = (problem: string, at: number | null = null): Price => ({ usd: null, problem, at });

function toPrice({ valid, stale, deviation, priceWad, priceTimestamp }: Detail): Price {
  if (valid && priceWad !== "0") return { usd: priceWad, problem: null, at: priceTimestamp };
  return refused(
    stale ? "the price is stale" : deviation ? "its feeds disagree" : "the price is not valid",
    priceTimestamp || null,
  );
}

export type Poll =
  | { prices: Record<string, Price> }
  /** A call failed for its size, or for one market in it. Fewer at a time will tell which. */
  | { perCall: number }
  | { failure: string };

/** No event carries a price, so an account can become liquidatable with no event. Prices have to be polled. */
export async function pollPrices(
  chain: ChainContext,
  views: Views,
  markets: Iterable<Market>,
  perCall: number,
): Promise<Poll> {
  // A token has one price in all hubs.
  const groups = chunk(
    uniqBy([...markets], ({ asset }) => asset),
    perCall,
  );
  if (groups.length > chain.viewsLeft)
    return { failure: `they take ${groups.length} calls, more than the step has left` };
  const answers = await Promise.all(
    groups.map(async (group) => ({ group, answer: await chain.view(views.details(group.map(({ id }) => id))) })),
  );

  const prices: Record<string, Price> = {};
  for (const { group, answer } of answers) {
    if (answer.kind === "unanswered") return { failure: answer.reason };
    if (answer.kind === "failed" && group.length > 1) return { perCall: Math.ceil(group.length / 2) };
    for (const [index, { asset }] of group.entries()) {
      prices[asset] = answer.kind === "failed" ? refused(answer.reason) : toPrice(answer.value[index] as Detail);
    }
  }
  // If every call failed, the view is broken. That must not be stored as every price being refused.
  const failure = answers.some(({ answer }) => answer.kind === "value") ? null : Object.values(prices)[0]?.problem;
  return failure ? { failure } : { prices };
}
