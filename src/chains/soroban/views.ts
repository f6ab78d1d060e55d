import { TransactionEnvelope } from "@stellar/stellar-sdk/xdr";
import { attempt } from "es-toolkit";
import pLimit from "p-limit";
import { z } from "zod";
import { BudgetSpentError, messageOf, PlatformLimitError } from "../../core/errors.ts";
import type { Range } from "../../core/ranges.ts";
import type { NetHost } from "../../net/endpoint.ts";
import { Fault } from "../../net/fault.ts";
import { CONNECTIONS } from "../../runtime/budget.ts";
import { call, type StellarConnection } from "./endpoint.ts";
import type { StellarPool } from "./failover.ts";
import { type Shape, ShapeError } from "./shape.ts";
import type { Value } from "./value.ts";
import { decodeValue } from "./value-codec.ts";
import { ViewBatches } from "./view-batches.ts";

export interface View<Output> {
  contract: string;
  name: string;
  args: Value[];
  returns: Shape<Output>;
  /** Called in a lane of its own, so that a node which refuses this view is still asked for the others. */
  optional?: boolean;
  /** One of many that are called together, and may share a request. */
  batched?: boolean;
}

/** A node runs a view on its latest ledger, whichever that is, so two answers need not be of the same one. */
export type Answer<Output> =
  | { kind: "value"; ledger: number; value: Output }
  /** The simulation ran and failed. `code` is the contract's own error, if it raised one. */
  | { kind: "failed"; ledger: number; code: number | null; reason: string }
  | { kind: "unanswered"; reason: string };

/** A simulation checks neither the source account nor its signature. This is the key of 32 zero bytes. */
const PLACEHOLDER_ACCOUNT = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";

/** Requests that views may not spend. An answer is useless until its ledger's events have been read as well. */
export const RESERVED_REQUESTS = 3;

const replySchema = z.union([
  z.object({
    latestLedger: z.int(),
    error: z.literal("").optional(),
    results: z.tuple([z.object({ xdr: z.string() })]),
  }),
  z.object({ latestLedger: z.int(), error: z.string().min(1), results: z.tuple([]).nullish() }),
]);

export function viewEnvelope({ contract, name, args }: Omit<View<unknown>, "returns">): string {
  const call = { invoke_contract: { contract_address: contract, function_name: name, args } };
  const operation = { source_account: null, body: { invoke_host_function: { host_function: call, auth: [] } } };
  const tx = { source_account: PLACEHOLDER_ACCOUNT, fee: 100, seq_num: "0", cond: "none", memo: "none", ext: "v0" };
  return TransactionEnvelope.fromJson({ tx: { tx: { ...tx, operations: [operation] }, signatures: [] } }).toXdr(
    "base64",
  );
}

function decodeResult<Output>(xdr: string, returns: Shape<Output>): Output {
  try {
    return returns(decodeValue(xdr));
  } catch (error) {
    throw new Fault(
      "flaky",
      error instanceof ShapeError ? `its answer's ${error.description}` : "its answer is not XDR",
    );
  }
}

export function toAnswer<Output>(
  reply: z.output<typeof replySchema>,
  returns: Shape<Output>,
): Answer<Output> & { ledger: number } {
  const { latestLedger: ledger, error = "", results } = reply;
  if (results?.[0]) return { kind: "value", ledger, value: decodeResult(results[0].xdr, returns) };
  // The lines after that one are a log, which may name errors that the contract recovered from.
  const reason = /^\s*(HostError\b.*)/m.exec(error)?.[1]?.slice(0, 200);
  // Any other error, such as a full queue, is the node's own, and so is an internal error of its host.
  if (!reason || reason.includes("InternalError")) throw new Fault("unknown", error);
  const code = /Error\(Contract, #(\d+)\)/.exec(reason)?.[1];
  return { kind: "failed", ledger, code: code ? Number(code) : null, reason };
}

/** Calls contracts' views, in lanes of their own, so that failing views do not hold up events. */
export class Viewer {
  readonly batches: ViewBatches;
  readonly #nodes: StellarPool;
  readonly #host: NetHost;
  readonly #limit = pLimit(1);

  constructor(nodes: StellarPool, host: NetHost) {
    this.#nodes = nodes;
    this.#host = host;
    this.batches = new ViewBatches(nodes, host, this.#limit);
  }

  /** An answer that is damaged, or not of a ledger in that range, is asked for again, of the next node. */
  async call<Output>(view: View<Output>, [from, to]: Range): Promise<Answer<Output>> {
    const { redact, meter } = this.#host;
    const params = { transaction: viewEnvelope(view) };
    const check = (reply: z.output<typeof replySchema>) => {
      reply.error &&= redact(reply.error);
      const answer = toAnswer(reply, view.returns);
      if (answer.ledger < from) throw new Fault("behind", `it lags at ledger ${answer.ledger}`);
      if (answer.ledger >= to) throw new Fault("flaky", `it answers for ledger ${answer.ledger}, far past the head`);
      return answer;
    };
    const simulate = async (connection: StellarConnection) => {
      if (meter.requestsLeft <= RESERVED_REQUESTS) throw new BudgetSpentError("the step has no requests left for it");
      return check(await call(connection, "simulateTransaction", params, replySchema));
    };
    // One connection is left for the ledgers.
    this.#limit.concurrency = Math.max(1, Math.min(this.#nodes.limits.connections, CONNECTIONS) - 1);
    const result = view.batched && (await this.batches.simulate(params));
    const [, answer] = result ? attempt(() => check(replySchema.parse(result))) : [];
    if (answer) return answer;
    return this.#limit(() => this.#nodes.ask(view.optional ? "optional views" : "views", simulate)).catch((error) => {
      if (error instanceof PlatformLimitError) throw error;
      return { kind: "unanswered", reason: redact(messageOf(error)) };
    });
  }
}
