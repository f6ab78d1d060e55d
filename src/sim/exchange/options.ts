export interface ExchangeSpec {
  seed?: number;
  /** Traders. Default 12. */
  accounts?: number;
  logId?: string;
  /** A file that keeps the time of each tick, from which a later process makes the same history again. */
  journal?: string;
}

export interface ExchangeOptions {
  clockOffsetSeconds?: number;
  /** Trades, deposits and settles by itself. */
  ticksPerSecond?: number;
  /** The engine or the participant takes requests and never answers them. */
  stalled?: "engine" | "canton";
  /** Both send some of what the caller already has, and some things twice. */
  repeats?: boolean;

  /** Spoils the batch that holds this record, on its way out. */
  spoil?: { seq: number; how: "text" | "signature" | "short-signature" | "drop" | "record" | "key" };
  /** The engine's endpoint serves a copy that ends here. */
  frozenAt?: number;

  /** Default 3.5. */
  version?: "3.4" | "3.5";
  /** `http-list-max-elements-limit`. Default 200. */
  elementCap?: number;
  /** A request for more offsets than this times out. */
  widestSpan?: number;
  participantId?: string;
  /** The question of the participant's id gets this HTTP status, and no answer. */
  idStatus?: number;
  /** The participant has lost its synchronizer. */
  cutOff?: boolean;
  /** The question of which synchronizers are connected gets this HTTP status, and no answer. */
  synchronizersStatus?: number;
  /** How long the OAuth tokens say that they live. Default 300. */
  tokenSeconds?: number;
  /** The snapshot's socket fails after one contract: with an error frame, or without a word. */
  socketFault?: "frame" | "drop";
}

export interface ExchangeStats {
  /** By path. */
  requests: Record<string, number>;
  /** By HTTP status. */
  refusals: Record<string, number>;
}

export const CREDENTIALS = {
  walToken: "simulated-wal-token",
  cantonToken: "simulated-canton-token",
  clientId: "tidemark",
  clientSecret: "simulated-client-secret",
};
