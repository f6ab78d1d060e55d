import { type Hex, maxUint256, numberToHex } from "viem";
import { z } from "zod";
import type { Reading } from "../../../sync/grid/reading.ts";

export type SlotType = "bool" | `${"u" | ""}int${number | ""}`;

const SLOT_BYTES = 32;

const SLOT_HINT = "expected a whole number, a bigint, or up to 32 bytes of hex; write large ones as bigints or hex";
const OFFSET_HINT = "expected 0 to 31: how many bytes lie to the right of the value";
const TYPE_HINT = 'expected "bool" or an integer type, such as "uint112" or "int24"';

/** Gives 32 bytes of hex. The compiler's storage layout writes slots as decimal strings. */
export const slotSchema = z
  .union([z.int(SLOT_HINT), z.bigint(), z.string().regex(/^(\d+|0x[0-9a-f]{1,64})$/i, SLOT_HINT)], SLOT_HINT)
  .transform(BigInt)
  .refine((slot) => slot >= 0n && slot <= maxUint256, SLOT_HINT)
  .transform((slot) => numberToHex(slot, { size: SLOT_BYTES }));

export const offsetSchema = z
  .int(OFFSET_HINT)
  .min(0, OFFSET_HINT)
  .max(SLOT_BYTES - 1, OFFSET_HINT);

const bytesOf = (type: string): number => (type === "bool" ? 1 : Number(type.replace(/\D/g, "")) / 8);

export const typeSchema = z
  .string(TYPE_HINT)
  .regex(/^(bool|u?int([1-9]\d*)?)$/, { error: TYPE_HINT, abort: true })
  .transform((type) => type.replace(/int$/, "int256"))
  .refine((type) => Number.isInteger(bytesOf(type)) && bytesOf(type) <= SLOT_BYTES, TYPE_HINT);

/** Takes one variable out of a slot, in which Solidity packs them from the right. Null if it cannot lie there. */
export function slotDecoder(type: string, offset: number): ((word: Hex) => Reading) | null {
  const bytes = bytesOf(type);
  if (offset + bytes > SLOT_BYTES) return null;
  const cut = type.startsWith("int") ? BigInt.asIntN : BigInt.asUintN;
  return (word) => {
    const value = cut(8 * bytes, BigInt(word) >> BigInt(8 * offset));
    return type === "bool" && value > 1n ? "undecodable" : `${value}`;
  };
}
