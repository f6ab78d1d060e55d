/**
 * The config or a setting is wrong. Only the operator can fix it.
 *
 * @example
 * throw new ConfigError("PRICES_URLS is not set.");
 */
export class ConfigError extends Error {
  override name = "ConfigError";
}

/**
 * Carrying on would store something wrong. The source is unhealthy at once, and only a cycle tries it again.
 *
 * @example
 * throw new HaltError(`Record ${seq} does not follow the one before it.`);
 */
export class HaltError extends Error {
  override name = "HaltError";
}

/** An operator's command does not fit the source, or its state. */
export class RefusedError extends Error {
  override name = "RefusedError";
}

/** No endpoint can be asked anything for now, so that nothing is known about the call itself. */
export class OutageError extends Error {
  override name = "OutageError";
  /** When an endpoint is next worth trying. */
  readonly untilMs: number;

  constructor(message: string, untilMs: number) {
    super(message);
    this.untilMs = untilMs;
  }
}

/** The step has used its requests or its time. The next one carries on. */
export class BudgetSpentError extends Error {
  override name = "BudgetSpentError";
}

/**
 * Cloudflare refused a query or a request. Only the code that calls a binding or `fetch` throws this, so the wording
 * of an upstream's error is never taken for it.
 */
export class PlatformLimitError extends Error {
  override name = "PlatformLimitError";
  /** `calls`: too many in one invocation. `load`: one was too heavy. `quota`: the Free plan's day is used up. */
  readonly limit: "calls" | "load" | "quota";

  constructor(limit: PlatformLimitError["limit"], message: string, options?: ErrorOptions) {
    super(message, options);
    this.limit = limit;
  }
}

/** The database lacks migrations that this Worker needs, and the Worker was told not to apply them. */
export class SchemaBehindError extends Error {
  override name = "SchemaBehindError";

  constructor(pending: readonly string[]) {
    super(
      `The database lacks ${pending.join(", ")} and SELF_MIGRATE is off. ` +
        "Run `tidemark db migrate`, or `wrangler d1 migrations apply DB --remote`.",
    );
  }
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // Drizzle's wrapper repeats the query and every parameter; what went wrong is in its cause.
  return "query" in error && error.cause ? messageOf(error.cause) : error.message;
}
