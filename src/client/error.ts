import type { Freshness } from "../core/freshness.ts";

/** A refusal. `code` is the API's, such as `not_found` or `stale`. */
export class TidemarkError extends Error {
  override name = "TidemarkError";
  readonly code: string;
  /** The HTTP status, unless the refusal came on the WebSocket or from the client itself. */
  readonly status: number | undefined;
  /** Of the answer that `throwIfStale` refused. */
  readonly freshness: Freshness | undefined;

  constructor({ code, message, ...more }: { code: string; message: string; status?: number; freshness?: Freshness }) {
    super(message);
    this.code = code;
    this.status = more.status;
    this.freshness = more.freshness;
  }
}

export function refuseIfStale(what: string, freshness: Freshness): void {
  if (!freshness.stale) return;
  const message = `${what} is stale: nothing is missing only up to ${freshness.through ?? "its start"}. See /health.`;
  throw new TidemarkError({ code: "stale", message, freshness });
}
