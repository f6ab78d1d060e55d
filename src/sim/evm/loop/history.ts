/** The sizes and mishaps of Loop's real markets, in whole tokens. The dates of brief reverts are invented. */
import { maxUint256 } from "viem";

export interface MarketStory {
  peakDeposits: number;
  /** Counted from the pool's deployment. */
  peakDay: number;
  /** The share of the peak that never leaves. */
  lastingShare: number;
  /** Over this period borrowers take all the cash and stop paying interest. */
  seizesUp?: Period;
  /** From here on, borrowing is cheaper. */
  newRateModelAt?: number;
}

export interface VaultStory {
  /** Replaces the vault's share of the pool's loans. Straight lines join the points. */
  debt?: [ms: number, tokens: number][];
  ltv?: number;
  collateral?: number;
  price?: number;
  priceFallsTenfoldAt?: number;
  priceReverts?: (Period & { reason: string | null })[];
  rawCeiling?: bigint;
}

export interface Period {
  fromMs: number;
  untilMs: number;
}

const HOUR_MS = 3_600_000;
const at = Date.parse;

/** A few hours around one midnight, so that daily samples see it too. */
function briefly(day: string, reason: string | null): Period & { reason: string | null } {
  return { fromMs: at(day) - 2 * HOUR_MS, untilMs: at(day) + 3 * HOUR_MS, reason };
}

export const ORDINARY_MARKET: MarketStory = { peakDeposits: 1000, peakDay: 150, lastingShare: 0.2 };

export const MARKETS: Record<string, MarketStory> = {
  eth: {
    peakDeposits: 850,
    peakDay: 180,
    lastingShare: 0.08,
    seizesUp: { fromMs: at("2026-01-01"), untilMs: at("2026-10-01") },
    newRateModelAt: at("2025-06-12"),
  },
  usd: { peakDeposits: 900_000, peakDay: 120, lastingShare: 0.03 },
  bnb: { peakDeposits: 1900, peakDay: 105, lastingShare: 0.02 },
  btc: { ...ORDINARY_MARKET, peakDeposits: 0 },
};

export const VAULTS: Record<string, VaultStory> = {
  "eth.vault.spectra-yneth-v1": { debt: [], rawCeiling: 0n },
  "eth.vault.spectra-ynethx": { rawCeiling: maxUint256 },
  "eth.vault.pendle-unieth-jun25": { priceReverts: [briefly("2025-05-21", "stale price")] },
  "eth.vault.pendle-rsweth-jun25": { priceReverts: [briefly("2025-06-09", null)] },
  "eth.vault.pendle-teth-jan26": {
    priceReverts: ["2025-07-19", "2025-09-02", "2025-10-11", "2025-12-24", "2026-03-15"].map((day) =>
      briefly(day, "stale price"),
    ),
  },
  "usd.vault.spectra-sdeusd": {
    debt: [
      [at("2025-03-20"), 0],
      [at("2025-05-15"), 160_000],
      [at("2025-08-10"), 45_000],
      [at("2025-10-20"), 2236],
    ],
    ltv: 0.759,
    priceFallsTenfoldAt: at("2025-11-07"),
    priceReverts: [{ fromMs: at("2025-11-08"), untilMs: Infinity, reason: "oracle: invalid price" }],
    rawCeiling: 10n ** 26n,
  },
  "usd.vault.pendle-syrupusdc-aug25": {
    debt: [
      [at("2025-06-16"), 0],
      [at("2025-06-18"), 120_010],
      [at("2025-06-24"), 124_010],
      [at("2025-07-08"), 4000],
    ],
    collateral: 5.9e-8,
  },
  "bnb.vault.pendle-clisbnb-apr25": { priceReverts: [briefly("2025-04-25", "stale price")] },
  "btc.vault.yncobtck": { debt: [], collateral: 0.0125, price: 1 },
};
