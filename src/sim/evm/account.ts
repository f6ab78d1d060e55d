/** Balances, nonces and storage. A series of one is modelled as a call, with the signature that `evm()` gives it. */
import { range } from "es-toolkit";
import { toFunctionSelector } from "viem";
import { bare, word } from "./abi.ts";
import type { Chain } from "./chain.ts";
import type { Moment } from "./model.ts";

export type AccountReader = (chain: Chain, address: string, moment: Moment) => bigint;

const BALANCE = bare(toFunctionSelector("eth_getBalance()"));
const STORAGE = bare(toFunctionSelector("eth_getStorageAt(bytes32,uint8)"));
const BURNT_WEI = 14_000n * 10n ** 18n;

function modelled(chain: Chain, address: string, calldata: string, moment: Moment): bigint | undefined {
  const truth = chain.resolve(address, calldata).at(moment);
  return truth.status === "ok" ? BigInt(truth.outputs[0] ?? 0) : undefined;
}

export const balanceOf: AccountReader = (chain, address, moment) =>
  modelled(chain, address, BALANCE, moment) ?? (/^0+$/.test(address) ? BURNT_WEI + BigInt(moment.block) : 0n);

export const nonceOf: AccountReader = (chain, address, moment) =>
  BigInt(chain.resolve(address, BALANCE).at(moment).status !== "no-code");

/** Packs the variables of a slot from the right. Each reaches up to the next. */
export function slotReader(slot: bigint): AccountReader {
  return (chain, address, moment) =>
    range(32).reduce((packed, offset) => {
      const value = modelled(chain, address, STORAGE + word(slot) + word(offset), moment);
      if (value === undefined) return packed;
      return BigInt.asUintN(256, BigInt.asUintN(8 * offset, packed) | (value << BigInt(8 * offset)));
    }, 0n);
}
