import type { MiddlewareHandler } from "hono";
import { textVariables } from "../../core/settings.ts";
import { DAY, nowSeconds } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import { answerError } from "../answer-error.ts";
import type { ApiEnv } from "../context.ts";
import { ApiError } from "../errors.ts";
import { isLocal } from "./address.ts";
import { Allowance } from "./allowance.ts";
import { MeteredRuntime } from "./metered-runtime.ts";
import { limitRate } from "./rate-limit.ts";

/** A monitor must hear how the indexer is, whatever others have done. Its reads are counted all the same. */
const NEVER_REFUSED = /^\/health(\/|$)/;

const SPENT = new ApiError(
  429,
  "allowance_spent",
  "Today's allowance for readers without a token is spent. Send READ_TOKEN, use /data, or wait until 00:00 UTC.",
);

/** Keeps readers without a token to a rate each, and all of them together to a share of D1's quota. */
export function guardAnonymous(sources: readonly Source[]): MiddlewareHandler<ApiEnv> {
  const allowance = new Allowance();
  return async (c, next) => {
    if (c.var.hasToken) return next();
    // A local database has no quota to keep, unless its owner sets one.
    if (isLocal(c) && !textVariables(c.env).ANONYMOUS_ROWS_PER_DAY) return next();
    const unmetered = c.var.runtime;
    const runtime = new MeteredRuntime(sources, c.env, allowance);
    c.set("runtime", runtime);

    let leave: (() => void) | null = null;
    if (NEVER_REFUSED.test(c.req.path)) {
      // A bad setting must not silence it either.
      runtime.mayCallObjects = (await allowance.rowsLeft(unmetered).catch(() => 0)) > 0;
    } else {
      await limitRate(c);
      try {
        leave = await allowance.admit(unmetered);
        if (!leave) runtime.refusal = SPENT;
      } catch (badSetting) {
        runtime.refusal = badSetting;
      }
    }
    await next().finally(leave);
    await allowance.report(unmetered);

    if (!runtime.refused || runtime.refusal !== SPENT) return;
    // A route that bears with a failing database, as /metrics does, must not report this as one.
    c.res = answerError(SPENT, c);
    c.header("Content-Type", "application/json");
    c.header("Retry-After", String(DAY - (nowSeconds() % DAY)));
  };
}
