/** What a simulated Stellar network is made of. The same spec always gives the same history. */
export interface StellarSpec {
  seed: number;
  passphrase: string;
  contracts: { controller: string; pool: string; nft: string };
  startLedger: number;
  /** How many ledgers have closed by `now`. */
  history: number;
  /** Unix seconds; by default the wall clock. */
  now?: number;
  /** A file from which a restarted node has the same history, and carries on. */
  journal?: string;
  /** Without it no market is listed, and only what a test publishes is there. */
  traffic?: TrafficSpec;
}

export interface TrafficSpec {
  /** Transactions a ledger, on average. */
  perLedger: number;
  /** The same, once the history has been made. */
  perLiveLedger?: number;
  /** New accounts are opened until this many exist. */
  accounts: number;
  /** How many ledgers a price takes to change course. */
  swingLedgers?: number;
}

/** How one endpoint of the network behaves. */
export interface EndpointOptions {
  /** In ledgers. By default everything is kept. */
  retention?: number;
  /** `getLedgers` reaches past the retention. */
  dataLake?: boolean;
  pageLimit?: number;
  /** Serves fewer events than asked for without saying so. */
  silentPageLimit?: number;
  scanCap?: number;
  /** A `getEvents` that would send more events, or scan more ledgers, runs out of time. */
  overloadedBeyond?: { events?: number; ledgers?: number };
  /** Says that its latest ledger closed this many seconds later than it did. */
  closeTimeAhead?: number;
  /** Sends every event twice. */
  repeats?: boolean;
  /** Knows of no ledger after this one. Its views still answer from the present, so they are refused. */
  stalledAt?: number;
  passphrase?: string;
  /** Answers every request with this HTTP status. */
  status?: number;
  /** The share of requests that fail, in one of the ways that real nodes do. */
  failureRate?: number;
  /** The share of `getEvents`, `getLedgers` and `simulateTransaction` replies that come damaged. */
  mutationRate?: number;
  latencyMs?: number;
  /** Its gateway refuses a JSON-RPC batch of more calls. */
  batchLimit?: number;
  /** Methods that its gateway does not pass on. */
  blocked?: string[];
  /** How it says so. By default as a node does of a method that it lacks. */
  blockedWith?: { status: number; error?: { code: number; message: string } };
  /** Views that it answers with an error of its own, without running them. */
  refusedViews?: string[];
  /** Sent as `Retry-After` with every error of its own. */
  retryAfterSeconds?: number;
  viewLatencyMs?: number;
  /** Views that fail as if the simulation had run out of budget. */
  brokenViews?: string[];
  /** The most markets that fit one simulation. */
  marketsPerView?: number;
  /** Views accrue interest to this many seconds past the close, as nodes before v27.1 do. */
  viewClockAhead?: number;
}

export interface StellarOptions extends EndpointOptions {
  clockOffsetSeconds?: number;
  /** Ledgers go on closing, empty, and prices stand still. */
  quiet?: boolean;
  /** What differs at the endpoint `<url>/<name>`. All of them serve the one chain. */
  at?: Record<string, EndpointOptions>;
}

export interface StellarStats {
  requests: number;
  calls: Record<string, number>;
  views: Record<string, number>;
  /** By contract. */
  eventsSent: Record<string, number>;
  /** The most views that were waiting out `viewLatencyMs` together. */
  viewsAtOnce: number;
}

export const LEDGER_SECONDS = 5;
