import { memoize } from "es-toolkit";
import { bytesToHex, type Hex, keccak256 } from "viem";
import type { LogContent } from "./spec.ts";

const BYTES = 256;

/** The three of the 2,048 bits that an address or a topic sets. */
const bitsOf = memoize((item: string): number[] => {
  const digest = keccak256(item as Hex);
  return [2, 6, 10].map((at) => Number.parseInt(digest.slice(at, at + 4), 16) % (8 * BYTES));
});

export function bloom(logs: LogContent[], style?: "zero" | "ones"): Hex {
  const bytes = new Uint8Array(BYTES).fill(style === "ones" ? 255 : 0);
  const items = new Set(style ? [] : logs.flatMap(({ address, topics }) => [address, ...topics]));
  for (const bit of [...items].flatMap((item) => bitsOf(item))) {
    const at = BYTES - 1 - (bit >> 3);
    bytes[at] = (bytes[at] ?? 0) | (1 << (bit & 7));
  }
  return bytesToHex(bytes);
}
