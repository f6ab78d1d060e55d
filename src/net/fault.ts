/** What went wrong, sorted by what helps. */
export type FaultKind =
  /** Too fast: slow down. */
  | "throttled"
  /** The plan's quota is spent: leave the endpoint alone for hours. */
  | "exhausted"
  /** A bad key or a redirect: only the operator can fix it. */
  | "refused"
  /** The endpoint serves another network. */
  | "wrong-network"
  /** The request as a whole got no usable reply. */
  | "unreachable"
  /** The reply took far longer than this endpoint's usually do: ask again, and wait longer. */
  | "stalled"
  /** No reply came within the timeout. */
  | "timed-out"
  /** The endpoint does not offer the method. */
  | "unsupported"
  /** The batch is over the endpoint's cap: send smaller ones from now on. */
  | "batch-limit"
  /** The reply was too large, or took too long to make: ask for less at once. */
  | "oversized"
  /** The endpoint has shown that it no longer keeps this part of history: never ask it for that again. */
  | "pruned"
  /** The node lacks this block's state, or answers from another block: try a different node. */
  | "no-state"
  /** The node says that the chain has no block at this height. */
  | "no-block"
  /** The node's head is older than we need. */
  | "behind"
  /** One call needs more gas, time or output than the node allows: split it. */
  | "too-heavy"
  /** The call itself failed in the contract. */
  | "reverted"
  /** An answer that cannot be right, such as a null block or an absent item: ask again. */
  | "flaky"
  /** An error in words that we do not know: try it smaller, and elsewhere. */
  | "unknown";

export interface FaultDetails {
  /** Of the HTTP reply. */
  status?: number;
  /** Of the protocol's error. */
  code?: unknown;
  /** Whatever else the protocol's error holds, such as a revert's data. */
  data?: unknown;
  retryAfterMs?: number;
}

/**
 * One attempt failed on one endpoint. Another attempt, or another endpoint, may succeed.
 *
 * @example
 * if (page.head < cursor) throw new Fault("behind", `its head is ${page.head}`);
 */
export class Fault extends Error implements FaultDetails {
  override name = "Fault";
  readonly kind: FaultKind;
  declare readonly status?: number;
  declare readonly code?: unknown;
  declare readonly data?: unknown;
  declare readonly retryAfterMs?: number;

  constructor(kind: FaultKind, message: string, details: FaultDetails = {}) {
    super(message);
    this.kind = kind;
    Object.assign(this, details);
  }
}

/** A request that has been given up on. */
export class RpcError extends Error {
  override name = "RpcError";
  /** That of the last attempt. */
  readonly fault: Fault;

  constructor(message: string, fault: Fault) {
    super(message);
    this.fault = fault;
  }
}

/** What an HTTP status says by itself. */
export function statusFault({ status, retryAfterMs }: FaultDetails, message = `HTTP ${status}`): Fault {
  return new Fault(status === 429 ? "throttled" : "unreachable", message, { status, retryAfterMs });
}
