import { exp } from "../../exp.ts";
import { derive, uniform, wander } from "../../random.ts";
import { DAY_MS } from "../model.ts";
import { VAULTS, type VaultStory } from "./history.ts";

/** One vault's curves over time, in whole tokens. */
export interface Vault {
  story: VaultStory;
  startMs: number;
  /** Its claim on the pool's loans, relative to other vaults. */
  appetite(ms: number): number;
  /** Debt that follows the vault's story instead of its appetite. */
  scriptedDebt(ms: number): number;
  /** What the oracle says one collateral token is worth. */
  price(ms: number): number;
  collateral(ms: number, debt: number): number;
}

export function createVault(id: string, chainSeed: number, startMs: number): Vault {
  const story = VAULTS[id] ?? {};
  const seed = derive(chainSeed, id);
  const size = 0.5 + uniform(seed, -1);
  const peakDay = 35 + 70 * uniform(seed, -2);
  const daysOld = (ms: number): number => Math.max(0, ms - startMs) / DAY_MS;

  /** Liquidity tokens start near 2, and creep up as they earn. */
  function fairPrice(ms: number): number {
    const days = daysOld(ms);
    return story.price ?? 1.98 + 0.04 * size + 0.00022 * days + 0.004 * wander(seed, days / 2);
  }

  return {
    story,
    startMs,
    appetite(ms) {
      if (story.debt) return 0;
      const age = daysOld(ms) / peakDay;
      const stragglers = (0.15 * age) / (age + 1);
      return size * (age * exp(1 - age) + stragglers) * (1 + 0.25 * wander(seed + 1, age * 8));
    },
    scriptedDebt: (ms) => (story.debt && ms >= startMs ? interpolate(story.debt, ms) : 0),
    price: (ms) => fairPrice(ms) / (ms >= (story.priceFallsTenfoldAt ?? Infinity) ? 10 : 1),
    collateral(ms, debt) {
      if (ms < startMs) return 0;
      // At most 0.87, clear of the 1 / 1.1 at which a vault is liquidated.
      const ltv = story.ltv ?? 0.76 + 0.11 * wander(seed + 2, daysOld(ms) / 19);
      return story.collateral ?? debt / ltv / fairPrice(ms);
    },
  };
}

function interpolate(points: [x: number, y: number][], x: number): number {
  const before = points.findLast((point) => point[0] <= x);
  const after = points.find((point) => point[0] > x);
  if (!before || !after) return before?.[1] ?? 0;
  return before[1] + ((after[1] - before[1]) * (x - before[0])) / (after[0] - before[0]);
}
