import type { Output } from "./abi.ts";

/** What a call really gives at a block. A null reason is a revert without data. */
export type Truth =
  | { status: "ok"; outputs: Output[] }
  | { status: "reverted"; reason: string | null }
  | { status: "no-code" }
  | { status: "undecodable" };

/** A block, with its time worked out once for all the calls made in it. */
export interface Moment {
  block: number;
  ms: number;
}

/** How one call on a deployed contract answers over time. */
export type Model = (moment: Moment) => Truth;

export const DAY_MS = 86_400_000;

export function ok(...outputs: Output[]): Truth {
  return { status: "ok", outputs };
}
