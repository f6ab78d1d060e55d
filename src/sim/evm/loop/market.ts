/** One lending market's books at any block. Curves are drawn in floats; the books balance in integers. */

import { clamp } from "es-toolkit";
import { exp } from "../../exp.ts";
import { derive, hash, uniform, wander } from "../../random.ts";
import { DAY_MS, type Moment } from "../model.ts";
import { MARKETS, type MarketStory, ORDINARY_MARKET } from "./history.ts";
import type { Vault } from "./vault.ts";

export interface MarketSetup {
  id: string;
  seed: number;
  decimals: number;
  poolStartMs: number;
  stakingStartMs: number;
  lockerStartMs: number;
  vaults: Vault[];
}

export interface Books {
  supply: bigint;
  cash: bigint;
  principal: bigint;
  expectedLiquidity: bigint;
  borrowRate: bigint;
  supplyRate: bigint;
  locked: bigint;
  stakedAssets: bigint;
  stakedShares: bigint;
  /** Principal by vault, in the order of the setup. */
  loans: bigint[];
  /** Turns a float of base units into an integer that a double cannot hold exactly. */
  exact(baseUnits: number): bigint;
}

const RAY = 1e27;
const DAYS_BETWEEN_PAYMENTS = 14;
/** What each payment of interest adds to the staking share's price: about 6% a year. */
const PRICE_STEP = 1.0022;

export function createMarket(setup: MarketSetup): (moment: Moment) => Books {
  const story = MARKETS[setup.id] ?? ORDINARY_MARKET;
  const seed = derive(setup.seed, setup.id);
  const unit = Number(`1e${setup.decimals}`);

  function booksAt({ block, ms }: Moment): Books {
    const dust = BigInt((hash(seed, block) & 0xffff) | 1);
    const exact = (baseUnits: number): bigint =>
      BigInt(Math.round(baseUnits)) + (baseUnits > Number.MAX_SAFE_INTEGER ? dust : 0n);
    const daysSince = (startMs: number): number => Math.max(0, ms - startMs) / DAY_MS;

    const days = daysSince(setup.poolStartMs);
    const deposits = depositsOn(days, story, seed) * unit;
    const seizure = seizureAt(ms, story);
    const usualDemand = 0.66 + 0.22 * wander(seed + 2, days / 24) + 0.09 * wander(seed + 3, days / 3);
    const demand = usualDemand + (0.9999 - usualDemand) * seizure;

    const appetites = setup.vaults.map((vault) => vault.appetite(ms));
    // The constant keeps the first vault from borrowing everything on its first day.
    const total = appetites.reduce((sum, appetite) => sum + appetite, 0.1 * (1 - seizure) + 1e-9);
    const lent = deposits * demand;
    const loans = setup.vaults.map((vault, index) =>
      exact((lent * (appetites[index] ?? 0)) / total + vault.scriptedDebt(ms) * unit),
    );
    const principal = loans.reduce((sum, loan) => sum + loan, 0n);
    const cash = exact(deposits - (lent * appetites.reduce((sum, one) => sum + one, 0)) / total);
    const supply = cash + principal;

    const unpaidShare = (0.08 * (days % DAYS_BETWEEN_PAYMENTS)) / 365 + 0.16 * seizure;
    const expectedLiquidity = supply + exact(Number(principal) * unpaidShare);
    const utilization = supply === 0n ? 0 : Number(principal) / Number(expectedLiquidity);
    const discount = ms >= (story.newRateModelAt ?? Infinity) ? 0.7 : 1;
    const borrowRate = exact(rateAt(utilization) * discount * RAY);

    const stakedShare = rampUp(daysSince(setup.stakingStartMs)) * (0.66 + 0.12 * wander(seed + 4, days / 17));
    const lockedShare = rampUp(daysSince(setup.lockerStartMs)) * (0.14 + 0.03 * wander(seed + 5, days / 40));
    const payments = Math.floor(days / DAYS_BETWEEN_PAYMENTS);
    const paymentsBeforeStaking = Math.floor((days - daysSince(setup.stakingStartMs)) / DAYS_BETWEEN_PAYMENTS);
    const steps = payments - paymentsBeforeStaking;
    const sharePrice = exp((PRICE_STEP - 1) * (steps === 0 ? 0 : steps - 0.6 * uniform(seed + 6, steps)));

    return {
      supply,
      cash,
      principal,
      expectedLiquidity,
      borrowRate,
      supplyRate: supply === 0n ? 0n : (borrowRate * principal) / expectedLiquidity,
      locked: exact(Number(supply) * lockedShare),
      stakedAssets: exact(Number(supply) * stakedShare),
      stakedShares: exact((Number(supply) * stakedShare) / sharePrice),
      loans,
      exact,
    };
  }

  // A multicall asks about one block a hundred times running.
  let latest: { block: number; books: Books } | undefined;
  return (moment) => {
    if (latest?.block !== moment.block) latest = { block: moment.block, books: booksAt(moment) };
    return latest.books;
  };
}

/** Growth to a peak, then a long decline to those who stay. */
function depositsOn(days: number, { peakDeposits, peakDay, lastingShare }: MarketStory, seed: number): number {
  const age = days / peakDay;
  const hump = age * age * exp(2 * (1 - age));
  const noise = 1 + 0.12 * wander(seed, days / 11) + 0.025 * wander(seed + 1, days / 1.3);
  return peakDeposits * noise * (lastingShare * rampUp(days) + (1 - lastingShare) * hump);
}

function seizureAt(ms: number, { seizesUp }: MarketStory): number {
  return seizesUp ? clamp((ms - seizesUp.fromMs) / (seizesUp.untilMs - seizesUp.fromMs), 0, 1) : 0;
}

/** The yearly rate: a gentle slope, and a steep one once cash runs short. */
function rateAt(utilization: number): number {
  return 0.01 + 0.09 * utilization + 0.9 * Math.max(0, utilization - 0.8);
}

function rampUp(days: number): number {
  return days / (days + 6);
}
