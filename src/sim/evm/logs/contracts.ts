/** An ERC-20, and a factory of pools like Uniswap v2's: what they store and log, and what their views say. */
import { encodeAbiParameters, toEventSelector, toFunctionSelector } from "viem";
import { derive, hash, randomHex } from "../../random.ts";
import { bare, word } from "../abi.ts";
import { type Books, holder, type LogContent, type PoolBooks, ZERO_ADDRESS } from "./spec.ts";
import type { State } from "./state.ts";

/** The block that a transaction runs in. */
export interface Place {
  state: State;
  block: number;
  time: number;
  /** Differs between the forks of a chain. */
  seed: number;
  random(): number;
}

export const TRANSFER = toEventSelector("Transfer(address,address,uint256)");
export const PAIR_CREATED = toEventSelector("PairCreated(address,address,address,uint256)");
export const SWAP = toEventSelector("Swap(address,uint256,uint256,uint256,uint256,address)");
export const SYNC = toEventSelector("Sync(uint112,uint112)");
export const MINT = toEventSelector("Mint(address,uint256,uint256)");

const ONE = 10n ** 18n;
const TOPIC_PADDING = `0x${"0".repeat(24)}`;

const topic = (address: string): string => TOPIC_PADDING + address.slice(2);
const toAddress = (value: bigint): string => `0x${word(value).slice(24)}`;
const pick = ({ random }: Place, below: number): number => Math.floor(random() * below);

/** The tokens that pools trade. They have a symbol and decimals, but no transfers. */
const poolToken = (index: number): string => `0x70c1${index.toString(16).padStart(36, "0")}`;

export function deploy({ state, block }: Place, address: string): void {
  if (state.find(address, "deployed") === undefined) state.write(address, "deployed", block, BigInt(block));
}

export function transfer({ state, block }: Place, token: string, from: string, to: string, value: bigint): LogContent {
  if (from !== ZERO_ADDRESS && state.read(token, from) < value) throw new Error(`${from} holds less than ${value}`);
  if (from === ZERO_ADDRESS) state.add(token, "totalSupply", block, value);
  else state.add(token, from, block, -value);
  if (to === ZERO_ADDRESS) state.add(token, "totalSupply", block, -value);
  else state.add(token, to, block, value);
  state.add(token, "transfers", block, 1n);
  return { address: token, topics: [TRANSFER, topic(from), topic(to)], data: `0x${word(value)}` };
}

export function randomTransfer(place: Place, token: string, holders: number): LogContent[] {
  const count = Number(place.state.read(token, "transfers"));
  const sender = holder(pick(place, Math.min(count, holders)));
  const recipient = holder(count < holders ? count : pick(place, holders));
  const balance = place.state.read(token, sender);
  if (balance < ONE || place.random() < 0.05) {
    return [transfer(place, token, ZERO_ADDRESS, recipient, BigInt(1000 + pick(place, 1e6)) * ONE)];
  }
  const burns = count >= holders && place.random() < 0.02;
  const value = (balance * BigInt(1 + pick(place, 996))) / 997n;
  return [transfer(place, token, sender, burns ? ZERO_ADDRESS : recipient, value)];
}

function sync({ state, block, time }: Place, pool: string, reserve0: bigint, reserve1: bigint): LogContent {
  state.write(pool, "reserve0", block, reserve0);
  state.write(pool, "reserve1", block, reserve1);
  state.write(pool, "syncedAt", block, BigInt(time));
  return { address: pool, topics: [SYNC], data: `0x${word(reserve0)}${word(reserve1)}` };
}

export function addChild(place: Place, family: string, child: string): void {
  const { state, block } = place;
  state.write(family, `pool ${state.read(family, "pools")}`, block, BigInt(child));
  state.add(family, "pools", block, 1n);
  deploy(place, child);
}

export function randomChild(place: Place, family: string): string | undefined {
  const child = place.state.find(family, `pool ${pick(place, Number(place.state.read(family, "pools")))}`);
  return child === undefined ? undefined : toAddress(child);
}

export function createPool(place: Place, factory: string, constructorLogs: boolean): LogContent[] {
  const { state, block, seed } = place;
  const index = Number(state.read(factory, "pools"));
  const pool = `0x${randomHex(hash(derive(seed, factory), index), 16)}${index.toString(16).padStart(8, "0")}`;
  const [token0, token1] = [poolToken(index % 3), poolToken(3 + Math.floor(index / 3))];
  for (const address of [token0, token1]) deploy(place, address);
  addChild(place, factory, pool);
  for (const [slot, address] of Object.entries({ factory, token0, token1 })) {
    state.write(pool, slot, block, BigInt(address));
  }

  const provider = holder(pick(place, 20));
  const [amount0, amount1] = [BigInt(1000 + pick(place, 1e6)) * ONE, BigInt(1000 + pick(place, 1e6)) * ONE];
  return [
    ...(constructorLogs ? [sync(place, pool, 0n, 0n)] : []),
    { address: factory, topics: [PAIR_CREATED, topic(token0), topic(token1)], data: topic(pool) + word(index + 1) },
    transfer(place, pool, ZERO_ADDRESS, provider, (amount0 + amount1) / 2n),
    sync(place, pool, amount0, amount1),
    { address: pool, topics: [MINT, topic(provider)], data: `0x${word(amount0)}${word(amount1)}` },
  ];
}

export function randomSwap(place: Place, factory: string): LogContent[] {
  const { state, block } = place;
  const pool = randomChild(place, factory);
  if (pool === undefined) return [];
  const [reserve0, reserve1] = [state.read(pool, "reserve0"), state.read(pool, "reserve1")];
  const sellsFirst = place.random() < 0.5;
  const [reserveIn, reserveOut] = sellsFirst ? [reserve0, reserve1] : [reserve1, reserve0];
  const paid = (reserveIn * BigInt(1 + pick(place, 1000))) / 100_003n;
  const got = (paid * 997n * reserveOut) / (reserveIn * 1000n + paid * 997n);
  const [in0, in1, out0, out1] = sellsFirst ? [paid, 0n, 0n, got] : [0n, paid, got, 0n];
  state.add(pool, "swaps", block, 1n);
  state.add(pool, "volume0", block, in0 + out0);
  state.add(pool, "volume1", block, in1 + out1);
  const trader = topic(holder(pick(place, 20)));
  return [
    sync(place, pool, reserve0 + in0 - out0, reserve1 + in1 - out1),
    { address: pool, topics: [SWAP, trader, trader], data: `0x${[in0, in1, out0, out1].map(word).join("")}` },
  ];
}

/** Gives the return data. `argument` is the first word of the call's arguments. */
type View = (read: (slot: string) => string, argument: string, address: string) => string;

const text = (value: string): string => bare(encodeAbiParameters([{ type: "string" }], [value]));

const VIEWS = new Map(
  Object.entries<View>({
    "balanceOf(address)": (read, argument) => read(`0x${argument.slice(24)}`),
    "totalSupply()": (read) => read("totalSupply"),
    "decimals()": () => word(18),
    "symbol()": (_read, _argument, address) => text(`SIM${address.slice(-2).toUpperCase()}`),
    "name()": () => text("Simulated token"),
    "getReserves()": (read) => read("reserve0") + read("reserve1") + read("syncedAt"),
    "token0()": (read) => read("token0"),
    "token1()": (read) => read("token1"),
    "factory()": (read) => read("factory"),
    "allPairsLength()": (read) => read("pools"),
    "allPairs(uint256)": (read, argument) => read(`pool ${Number(`0x${argument}`)}`),
  }).map(([signature, view]) => [bare(toFunctionSelector(signature)), view]),
);

/** Whether the contract is a token, a pool or a factory. */
export const keepsBooks = (state: State, address: string): boolean =>
  ["transfers", "pools"].some((slot) => state.find(address, slot) !== undefined);

/** Every contract has all the views. Undefined for any other function. Hex is without a prefix, but for the address. */
export function callView(state: State, address: string, calldata: string, block: number): string | undefined {
  const read = (slot: string): string => word(state.read(address, slot, block));
  return VIEWS.get(calldata.slice(0, 8))?.(read, calldata.slice(8, 72), address);
}

export function books(state: State, block: number): Books {
  const having = (slot: string) => state.addresses().filter((address) => state.read(address, slot, block) > 0n);
  const amount = (address: string, slot: string): string => String(state.read(address, slot, block));

  const tokens = having("transfers").map((token) => {
    const holders = state.slots(token).filter((slot) => slot.startsWith("0x"));
    const known = holders.filter((slot) => state.find(token, slot, block) !== undefined);
    const balances = Object.fromEntries(known.map((slot) => [slot, amount(token, slot)]));
    const transfers = Number(amount(token, "transfers"));
    return [token, { totalSupply: amount(token, "totalSupply"), transfers, balances }];
  });
  const pools = having("factory").map(
    (address): PoolBooks => ({
      address,
      factory: toAddress(state.read(address, "factory")),
      token0: toAddress(state.read(address, "token0")),
      token1: toAddress(state.read(address, "token1")),
      block: Number(amount(address, "deployed")),
      reserve0: amount(address, "reserve0"),
      reserve1: amount(address, "reserve1"),
      swaps: Number(amount(address, "swaps")),
      volume0: amount(address, "volume0"),
      volume1: amount(address, "volume1"),
    }),
  );
  return { block, tokens: Object.fromEntries(tokens), pools };
}
