import type { MiddlewareHandler } from "hono";
import { DAY, MINUTE, nowSeconds } from "../../core/time.ts";
import type { ApiContext, ApiEnv } from "../context.ts";
import { ApiError } from "../errors.ts";
import { type Payer, RequestRuntime } from "../request-runtime.ts";
import { clientAddress, isLocal } from "./address.ts";
import { ALLOWANCE_SPENT, Allowance } from "./allowance.ts";

const HEALTH = /^\/health(\/|$)/;

const SPENT = new ApiError(
  429,
  "allowance_spent",
  `${ALLOWANCE_SPENT} Send READ_TOKEN, use /data, or wait until 00:00 UTC.`,
);

/** The rate is set on the binding, in `wrangler.toml`. Without the binding there is no limit. */
async function limitRate(c: ApiContext, key: string): Promise<void> {
  const outcome = await (c.env.RATE_LIMIT as RateLimit | undefined)?.limit({ key });
  if (!outcome || outcome.success) return;
  c.header("Retry-After", String(MINUTE));
  throw new ApiError(429, "rate_limited", "Too many requests from this address. Slow down, or send READ_TOKEN.");
}

/** Keeps each reader without a token to a rate and, where the database has a daily quota, to a share of that. */
export function guardAnonymous(): MiddlewareHandler<ApiEnv> {
  let allowance: Allowance | undefined;
  return async (c, next) => {
    if (c.var.hasToken) return next();
    const client = clientAddress(c);
    const isHealth = HEALTH.test(c.req.path);
    if (client && !isHealth) await limitRate(c, client);

    const { runtime } = c.var;
    allowance ??= new Allowance(runtime);
    // A local database has no quota to keep, unless its owner sets one.
    if (!allowance.applies || (isLocal(c) && !allowance.isSet)) return next();
    c.set("underQuota", true);
    // Prometheus should not need a token that also opens private data, so /metrics is not charged: it shares one
    // collection between scrapes. Series are read afresh each time, and so are charged.
    if (c.req.path === "/metrics" && c.req.query("series") === undefined) return next();

    const payer: Payer = { charge: allowance.charge.bind(allowance, client) };
    let leave: (() => void) | null = null;
    if (isHealth) {
      // A monitor is never refused, even for a bad setting. Past its share it is answered from the database alone,
      // and is not charged, or it could spend the others' share too.
      runtime.mayCallObjects = (await allowance.rowsLeft(client).catch(() => 0)) > 0;
      if (!runtime.mayCallObjects) return next();
    } else {
      try {
        leave = await allowance.admit(client);
        if (!leave) payer.refusal = SPENT;
      } catch (badSetting) {
        payer.refusal = badSetting;
      }
    }
    c.set("runtime", new RequestRuntime(runtime.config, c.env, payer));
    await next().finally(leave);
    await allowance.report();
    if (c.error === SPENT) c.header("Retry-After", String(DAY - (nowSeconds() % DAY)));
  };
}
