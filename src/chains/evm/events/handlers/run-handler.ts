import { messageOf } from "../../../../core/errors.ts";
import type { Redact } from "../../../../core/secrets.ts";
import { sourceLine } from "../../../../core/source-line.ts";
import type { EventsConfig } from "../config.ts";
import type { Context, Handler } from "../types.ts";
import { type AnswerCalls, contractClient } from "./client.ts";
import { openDb, type Rows } from "./db.ts";
import type { Delivery } from "./deliveries.ts";
import type { Invocation } from "./invocation.ts";

/** Resolves once the handler and all that it asked for are done. Rejects with the handler's error. */
export async function runHandler(
  config: EventsConfig,
  { subscription, event }: Pick<Delivery, "subscription" | "event">,
  invocation: Invocation,
  rows: Rows,
  answer: AnswerCalls,
): Promise<void> {
  const context: Context = {
    db: openDb(invocation, rows),
    client: contractClient(answer, (action) => invocation.start(action)),
    chain: { id: config.chainId },
    contracts: config.contracts,
  };
  const handler = config.handlers?.[subscription.name] as Handler;
  try {
    await handler({ event, context });
  } finally {
    await invocation.end();
  }
  invocation.check();
}

const MAX_MESSAGE = 400;

/** @param isPrivate Leaves out the error's message, which may quote a row. */
export function describeFailure(
  { subscription, log }: Pick<Delivery, "subscription" | "log">,
  error: unknown,
  redact: Redact,
  isPrivate = false,
  culprit = `The handler ${subscription.name}`,
): string {
  const line = error instanceof Error ? sourceLine(error, subscription.name) : undefined;
  // viem's full message runs to many lines.
  const whole = String(Reflect.get(Object(error), "shortMessage") ?? messageOf(error));
  // A secret that has been cut is no longer recognised.
  const message = redact(whole).replace(/\s+/g, " ").slice(0, MAX_MESSAGE);
  const where = `block ${log.block}, log ${log.logIndex} (transaction ${log.transactionHash})`;
  return `${culprit} failed at ${where}${line ? `, in ${line}` : ""}: ${isPrivate ? "the Worker's log has the cause" : message}`;
}
