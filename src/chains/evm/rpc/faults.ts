/** What went wrong, sorted by what helps. */
export type FaultKind =
  /** Too fast: slow down. */
  | "throttled"
  /** The plan's quota is spent: leave the endpoint alone for hours. */
  | "exhausted"
  /** A bad key, a redirect or the wrong chain: only the operator can fix it. */
  | "refused"
  /** The request as a whole got no usable reply. */
  | "unreachable"
  /** No reply came in time. */
  | "timed-out"
  /** The endpoint does not offer the method. */
  | "unsupported"
  /** The batch is over the endpoint's cap: send smaller ones from now on. */
  | "batch-limit"
  /** This batch's reply was too large or too slow: send these calls in smaller ones. */
  | "oversized"
  /** The node lacks this block's state, or answers from another: try a different one. */
  | "no-state"
  /** The node's head is older than we need. */
  | "behind"
  /** The call needs more gas or time than the node allows: split it. */
  | "too-heavy"
  /** The call itself failed in the EVM. */
  | "reverted"
  /** Anything else, such as a null block or an absent item: ask again. */
  | "flaky";

/** One failed attempt. */
export class Fault extends Error {
  override name = "Fault";
  readonly kind: FaultKind;
  /** From `Retry-After`. */
  readonly retryAfterMs: number | undefined;
  /** A revert's data. */
  readonly data: unknown;

  constructor(kind: FaultKind, message: string, details: { retryAfterMs?: number; data?: unknown } = {}) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = details.retryAfterMs;
    this.data = details.data;
  }
}

/** A call that has been given up on. */
export class RpcError extends Error {
  override name = "RpcError";
  readonly fault: Fault;

  constructor(message: string, fault: Fault) {
    super(message);
    this.fault = fault;
  }
}

interface Symptom {
  status: number;
  code?: unknown;
  message: string;
}

type Rule = [kind: FaultKind, signs: { statuses?: number[]; codes?: number[]; wording?: RegExp }];

// The first match wins. -32000, -32005 and -32600 each mean several things, so wording decides for those.
const RULES: readonly Rule[] = [
  // First, because a revert's reason is the contract's own text and may say anything.
  ["reverted", { codes: [3], wording: /revert|invalid (opcode|jump)|InvalidFEOpcode|stack underflow/i }],
  ["batch-limit", { statuses: [413], codes: [-32014], wording: /^(?!.*(\brate|second)).*batch/i }],
  ["exhausted", { statuses: [402], codes: [402], wording: /monthly|daily|reached the free tier|payment required/i }],
  [
    "no-state",
    {
      codes: [4444],
      wording: /missing trie node|header not found|historical state|pruned|archive|state.* (not |un)available/i,
    },
  ],
  [
    "throttled",
    {
      statuses: [429],
      codes: [429, -32007],
      wording: /rate.?limit|too many requests|per second|request (limit|rate)|^limit exceeded/i,
    },
  ],
  ["refused", { statuses: [301, 302, 303, 307, 308, 401, 403] }],
  ["unsupported", { codes: [-32601] }],
  ["too-heavy", { wording: /out ?of ?gas|execution aborted|gas required exceeds/i }],
  ["oversized", { wording: /response.* too (large|big)|request timed out/i }],
];

export function classify({ status, code, message }: Symptom): FaultKind | undefined {
  return RULES.find(
    ([, { statuses, codes, wording }]) =>
      statuses?.includes(status) || codes?.includes(code as number) || wording?.test(message),
  )?.[0];
}
