// Derived series that are easy to get wrong by hand.
import { z } from "zod";
import { parseConfig } from "../../core/parse-config.ts";
import { DAY, type Duration, duration } from "../../core/time.ts";
import type { DerivedConfig } from "./derived.ts";
import { withVersion } from "./formula-version.ts";

type Named<Id extends string> = { id: Id } & Pick<DerivedConfig, "unit" | "description">;

/** The token whose price is wanted, in units of the other. Token 0 is the one with the lower address. */
type Priced = { of: "token0" | "token1" };

const named = { id: z.string(), unit: z.string().optional(), description: z.string().optional() };
const SERIES_HINT = "expected a series' id";
const seriesName = z.string(SERIES_HINT);
const priced = z.enum(["token0", "token1"], 'expected "token0" or "token1": the token whose price is wanted');
const DECIMALS_HINT = "expected the token's decimals, such as 18";
const tokenDecimals = z.int(DECIMALS_HINT).min(0, DECIMALS_HINT).max(77, DECIMALS_HINT);

/**
 * The price of one token of a Uniswap v2 pair. Each reserve must be sampled with its own token's decimals.
 * An empty pair has no price.
 *
 * @example
 * uniswapV2Price({ id: "eth.price", reserve0: "pair.usdc", reserve1: "pair.weth", of: "token1", unit: "USDC" });
 */
export function uniswapV2Price<const Id extends string>(
  config: Named<Id> & Priced & { reserve0: string; reserve1: string },
): DerivedConfig<"base" | "quote"> & { id: Id } {
  const schema = z.strictObject({ ...named, reserve0: seriesName, reserve1: seriesName, of: priced });
  const { reserve0, reserve1, of, ...rest } = parseConfig(schema, config, "uniswapV2Price()");
  const [base, quote] = of === "token0" ? [reserve0, reserve1] : [reserve1, reserve0];
  return {
    ...rest,
    id: config.id,
    inputs: { base, quote },
    value: withVersion<"base" | "quote">(["uniswapV2Price"], ({ base, quote }) => (quote === 0 ? null : quote / base)),
  };
}

/**
 * The price of one token of a Uniswap v3 pool, from a series of `slot0().sqrtPriceX96`, whatever `decimals` that has.
 * A pool that is not initialised has no price.
 *
 * @example
 * uniswapV3Price({ id: "eth.price", sqrtPriceX96: "pool.sqrt", decimals0: 6, decimals1: 18, of: "token1" });
 */
export function uniswapV3Price<const Id extends string>(
  config: Named<Id> & Priced & { sqrtPriceX96: string; decimals0: number; decimals1: number },
): DerivedConfig<"root"> & { id: Id } {
  const schema = z.strictObject({
    ...named,
    sqrtPriceX96: seriesName,
    decimals0: tokenDecimals,
    decimals1: tokenDecimals,
    of: priced,
  });
  const { sqrtPriceX96, decimals0, decimals1, of, ...rest } = parseConfig(schema, config, "uniswapV3Price()");
  return {
    ...rest,
    id: config.id,
    inputs: { root: { series: sqrtPriceX96, raw: true } },
    value: withVersion<"root">(["uniswapV3Price", decimals0, decimals1, of], ({ root }) => {
      if (root === 0) return null;
      const price0 = (root / 2 ** 96) ** 2 * 10 ** (decimals0 - decimals1);
      return of === "token0" ? price0 : 1 / price0;
    }),
  };
}

/**
 * The yield of a share price over the last `over`, compounded to a year of 365 days: 0.05 is 5%.
 *
 * @example
 * sharePriceApy({ id: "vault.apy", sharePrice: "vault.price", over: "7d" });
 */
export function sharePriceApy<const Id extends string>(
  config: Named<Id> & { sharePrice: string; over: Duration },
): DerivedConfig<"now" | "before"> & { id: Id } {
  const schema = z.strictObject({ ...named, sharePrice: seriesName, over: duration });
  const { sharePrice, over, ...rest } = parseConfig(schema, config, "sharePriceApy()");
  return {
    ...rest,
    id: config.id,
    inputs: { now: sharePrice, before: { series: sharePrice, ago: config.over } },
    value: withVersion<"now" | "before">(
      ["sharePriceApy", over],
      ({ now, before }) => (now / before) ** ((365 * DAY) / over) - 1,
    ),
  };
}
