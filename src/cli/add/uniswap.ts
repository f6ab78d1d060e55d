// What `add` makes of a Uniswap v2 or v3 pool, or of a fork that works alike: its reserves, prices and volumes.
import { type AbiEvent, type Address, parseAbiItem, toEventSelector } from "viem";
import { ask, type Probe, type SeriesConfig, tokenAt } from "../../chains/evm/inspect.ts";
import { block, fieldLines, slugOf } from "./draft.ts";

interface PoolToken {
  address: Address;
  decimals: number;
  symbol: string | undefined;
}

export interface Pool {
  address: Address;
  version: 2 | 3;
  tokens: [PoolToken, PoolToken];
  /** Such as `usdc-weth`, and for v3 the fee after it, since one pair of tokens has several pools. */
  name: string;
  /** Undefined if the pool's code emits no `Swap` that is known here. */
  swap: AbiEvent | undefined;
}

const V3_SWAP = `address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick`;

const SWAPS: Record<Pool["version"], string[]> = {
  2: [
    "address indexed sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address indexed to",
  ],
  // The second is PancakeSwap's.
  3: [V3_SWAP, `${V3_SWAP}, uint128 protocolFeesToken0, uint128 protocolFeesToken1`],
};

const SIDES = [0, 1] as const;

async function poolToken(probe: Probe, address: Address): Promise<PoolToken> {
  const { decimals, symbol } = await tokenAt(probe, address);
  if (decimals === undefined) throw new Error(`The pool's token ${address} does not tell its decimals.`);
  return { address, decimals, symbol };
}

/** Null if the contract is no such pool. */
export async function fetchPool(probe: Probe, address: Address): Promise<Pool | null> {
  const [token0, token1, cumulative, slot0, fee, code] = await Promise.all([
    ask<Address>(probe, address, "token0", "address"),
    ask<Address>(probe, address, "token1", "address"),
    // Pools with another curve have `getReserves` too, and their price is not the ratio of the reserves.
    ask<bigint>(probe, address, "price0CumulativeLast", "uint256"),
    ask<bigint>(probe, address, "slot0", "uint160"),
    ask<number>(probe, address, "fee", "uint24"),
    probe.code(address),
  ]);
  const version = slot0 === undefined ? 2 : 3;
  if (!token0 || !token1 || (slot0 ?? cumulative) === undefined) return null;

  const tokens = await Promise.all([poolToken(probe, token0), poolToken(probe, token1)]);
  const words = tokens.map(({ symbol, address }) => slugOf(symbol) ?? address.slice(0, 8).toLowerCase());
  // A sum of an event that the pool never emits would be a volume of zero.
  const swap = SWAPS[version]
    .map((inputs) => parseAbiItem(`event Swap(${inputs})` as string) as AbiEvent)
    .find((event) => code.includes(toEventSelector(event).slice(2)));
  return { address, version, tokens, name: [...words, ...(version === 3 && fee ? [fee] : [])].join("-"), swap };
}

/** A v3 pool keeps no count of its reserves, so they are its balances. */
export function sampledSeries({ address, version, tokens }: Pool, prefix: string): SeriesConfig[] {
  const reserves = tokens.map(({ address: token, decimals, symbol }, side): SeriesConfig => {
    const read =
      version === 2
        ? { address, call: "function getReserves() view returns (uint112, uint112, uint32)", output: side }
        : { address: token, call: "function balanceOf(address) view returns (uint256)", args: [address] };
    return { id: `${prefix}.reserve${side}`, ...read, decimals, unit: symbol };
  });
  if (version === 2) return reserves;
  const call = "function slot0() view returns (uint160 sqrtPriceX96)";
  return [...reserves, { id: `${prefix}.sqrt_price_x96`, address, call, decimals: 0 }];
}

/** The price of each token, in units of the other. */
export function priceSeries({ version, tokens }: Pool, prefix: string) {
  const [{ decimals: decimals0 }, { decimals: decimals1 }] = tokens;
  const helper = `uniswapV${version}Price`;
  const inputs =
    version === 2
      ? { reserve0: `${prefix}.reserve0`, reserve1: `${prefix}.reserve1` }
      : { sqrtPriceX96: `${prefix}.sqrt_price_x96`, decimals0, decimals1 };
  return SIDES.map((side) => {
    const options = { id: `${prefix}.price${side}`, ...inputs, of: `token${side}`, unit: tokens[1 - side]?.symbol };
    return { helper, ...options, lines: block(`${helper}({`, fieldLines(options), "}),") };
  });
}

/** How much of each token was swapped, in either direction. `contract` is the pool's name in its events source. */
export function volumeSeries({ version, tokens }: Pool, prefix: string, contract: string) {
  return tokens.map(({ decimals, symbol }, side) => {
    const amount = `args.amount${side}`;
    const swapped = version === 2 ? `${amount}In + ${amount}Out` : `(${amount} < 0n ? -${amount} : ${amount})`;
    const value = `({ event: { args } }) => ${swapped}`;
    const [head, scale] = [
      { id: `${prefix}.volume${side}`, event: `${contract}:Swap` },
      { decimals, unit: symbol },
    ];
    return {
      ...head,
      value,
      ...scale,
      lines: block("{", [...fieldLines(head), `value: ${value},`, ...fieldLines(scale)], "},"),
    };
  });
}
