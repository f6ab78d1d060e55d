import type { Hex } from "viem";

export type Answer =
  | { kind: "returned"; data: Hex }
  | { kind: "reverted"; data: Hex }
  | { kind: "no-code" }
  /** Failed without data inside a multicall: a bare revert, or a lack of gas. */
  | { kind: "unexplained" }
  /** Needs much or all of the gas that the node gives to one call. */
  | { kind: "out-of-gas" };

/** The selector of `Error(string)`, and the offset of the string. */
const ERROR_STRING = `0x08c379a0${"20".padStart(64, "0")}`;

/**
 * What a call that the node reports as successful really did. Old geth and Ganache give a revert's data as the result,
 * and so does a proxy that ignores the outcome of its inner call. Outputs are whole 32-byte words, while an error is a
 * 4-byte selector and then whole words.
 */
export function successfulAnswer(data: Hex): Extract<Answer, { data: Hex }> {
  const isError = data.length > 66 && ((data.length - 10) % 64 === 0 || data.startsWith(ERROR_STRING));
  return { kind: isError ? "reverted" : "returned", data };
}
