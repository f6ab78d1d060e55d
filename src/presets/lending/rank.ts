import { accountHealth, type Holdings, type Quotes } from "./health.ts";
import { WAD } from "./math.ts";

export interface Ranked {
  /** Each worst first, and by id where that leaves a tie. */
  liquidatable: number[];
  unknown: number[];
  healthy: number[];
  /** How many of the healthy are close enough to be worth asking the contract about. */
  close: number;
}

/** The exact factor lies between `low` and `high`. */
interface Estimate {
  id: number;
  holdings: Holdings;
  low: number;
  high: number;
  exact?: bigint;
}

const CLOSE_FACTOR = 1.05;
/** Far more than a few dozen operations on doubles can lose. */
const FLOAT_ERROR = 1e-13;
/** One unit of the 18-place figures that the contracts round to. */
const UNIT = 1e-18;

type Rates = Map<string, { supply: number; debt: number; rounding: number }>;

/** USD for one share, and the most by which the contracts' rounding can move a position's worth. */
function usdPerShare(quotes: Quotes): Rates {
  const rates: Rates = new Map();
  for (const [market, { supplyIndex, borrowIndex, price }] of quotes) {
    if (price === null) continue;
    const perShare = (index: bigint) => Number(index * price) / 1e72;
    const rounding = 4 * UNIT * (Number(price) * UNIT + 1);
    rates.set(market, { supply: perShare(supplyIndex), debt: perShare(borrowIndex), rounding });
  }
  return rates;
}

function estimate(id: number, holdings: Holdings, rates: Rates): Estimate | null {
  let [weighted, debt, rounding] = [0, 0, 0];
  for (const { market, shares, liquidationThreshold } of holdings.supply) {
    const rate = rates.get(market);
    if (!rate) return null;
    weighted += (Number(shares) * rate.supply * liquidationThreshold) / 10_000;
    rounding += rate.rounding;
  }
  for (const { market, shares } of holdings.debt) {
    const rate = rates.get(market);
    if (!rate) return null;
    debt += Number(shares) * rate.debt;
    rounding += rate.rounding;
  }
  // Past 10^20 the contracts cap the factor, which makes ties of what the floats tell apart.
  const low = Math.min(1e20, ((weighted - rounding) / (debt + rounding)) * (1 - FLOAT_ERROR) - UNIT);
  return { id, holdings, low, high: (weighted / debt) * (1 + FLOAT_ERROR) };
}

/**
 * Sorts borrowers by their exact health factors. Working all of those out would take most of a second for a large
 * protocol, so floats decide wherever their error bounds do not overlap, and integers wherever they do.
 */
export function rank(borrowers: ReadonlyMap<number, Holdings>, quotes: Quotes): Ranked {
  const rates = usdPerShare(quotes);
  const estimates: Estimate[] = [];
  const unknown: number[] = [];
  for (const [id, holdings] of borrowers) {
    const estimated = estimate(id, holdings, rates);
    if (estimated) estimates.push(estimated);
    else unknown.push(id);
  }

  const exact = (one: Estimate): bigint => {
    one.exact ??= accountHealth(one.holdings, quotes)?.factor ?? 0n;
    return one.exact;
  };
  estimates.sort((a, b) => {
    if (a.high < b.low) return -1;
    if (b.high < a.low) return 1;
    return Number(exact(a) - exact(b)) || a.id - b.id;
  });

  const unsafe = estimates.findLastIndex((one) => one.low < 1 && exact(one) < WAD) + 1;
  const ids = estimates.map(({ id }) => id);
  return {
    liquidatable: ids.slice(0, unsafe),
    unknown: unknown.sort((a, b) => a - b),
    healthy: ids.slice(unsafe),
    close: estimates.slice(unsafe).filter(({ low }) => low < CLOSE_FACTOR).length,
  };
}
