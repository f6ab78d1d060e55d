import { EXHAUSTED, type FaultRule, THROTTLED } from "../../../net/json-rpc.ts";

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join("|"), "i");

/**
 * Shortcuts: an error that fits none of these is tried in smaller batches and on every endpoint all the same.
 * The first match wins. -32000, -32005 and -32600 each mean several things, so wording decides for those.
 */
export const RULES: readonly FaultRule[] = [
  // First, because a revert's reason is the contract's own text and may say anything.
  ["reverted", { codes: [3], wording: /revert|invalid (opcode|jump)|InvalidFEOpcode|stack underflow/i }],
  ["batch-limit", { statuses: [413], codes: [-32014], wording: /^(?!.*(\brate|second)).*batch/is }],
  EXHAUSTED,
  [
    "no-state",
    {
      codes: [4444],
      wording: anyOf(
        /missing trie node|historical state|prun(ed|ing)|archive|no state|state.* (not |un)available/,
        /header (for hash )?not found|not currently canonical/,
      ),
    },
  ],
  THROTTLED,
  ["refused", { statuses: [301, 302, 303, 307, 308, 401, 403] }],
  ["behind", { wording: /beyond current head/i }],
  ["unsupported", { codes: [-32601] }],
  [
    "too-heavy",
    {
      wording: anyOf(
        /out ?of ?gas|execution aborted|gas required exceeds|result on length/,
        /more than \d+ results|too many logs|(exceed|limit|up to).* (block )?range|range.* (exceeds|too large|limit)/,
      ),
    },
  ],
  ["oversized", { wording: /response.* too (large|big)|request timed out/i }],
  // Filecoin's, for a height at which no block was made. Last, because gateways use the code for other things.
  ["no-block", { codes: [12], wording: /null round/i }],
];
