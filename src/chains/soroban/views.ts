import { TransactionEnvelope } from "@stellar/stellar-sdk/xdr";
import pLimit from "p-limit";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import type { Range } from "../../core/ranges.ts";
import { isCloudLimit } from "../../net/upstream.ts";
import { CONNECTIONS } from "../../runtime/budget.ts";
import { type Endpoint, Fault, type Network } from "./endpoint.ts";
import { Failover } from "./failover.ts";
import { type Shape, ShapeError } from "./shape.ts";
import { decodeValue, type Value } from "./value.ts";

export interface View<Output> {
  contract: string;
  name: string;
  args: Value[];
  returns: Shape<Output>;
  /** Nothing depends on it, so a node that refuses it is still asked for the others. */
  optional?: boolean;
}

/** A node runs a view on its latest ledger, whichever that is, so two answers need not be of the same one. */
export type Answer<Output> =
  | { kind: "value"; ledger: number; value: Output }
  /** The simulation ran and failed. `code` is the contract's own error, if it raised one. */
  | { kind: "failed"; ledger: number; code: number | null; reason: string }
  | { kind: "unanswered"; reason: string };

/** A simulation checks neither the source account nor its signature. This is the key of 32 zero bytes. */
const NOBODY = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";

/** Repeated views must leave enough to catch up with the answers, or the same step would begin again for ever. */
export const RESERVED_REQUESTS = 3;

const replySchema = z.union([
  z.object({
    latestLedger: z.int(),
    error: z.literal("").optional(),
    results: z.tuple([z.object({ xdr: z.string() })]),
  }),
  z.object({ latestLedger: z.int(), error: z.string().min(1), results: z.tuple([]).nullish() }),
]);

export function envelopeOf({ contract, name, args }: Omit<View<unknown>, "returns">): string {
  const call = { invoke_contract: { contract_address: contract, function_name: name, args } };
  const operation = { source_account: null, body: { invoke_host_function: { host_function: call, auth: [] } } };
  const tx = { source_account: NOBODY, fee: 100, seq_num: "0", cond: "none", memo: "none", ext: "v0" };
  return TransactionEnvelope.fromJson({ tx: { tx: { ...tx, operations: [operation] }, signatures: [] } }).toXdr(
    "base64",
  );
}

function resultOf<Output>(xdr: string, returns: Shape<Output>): Output {
  try {
    return returns(decodeValue(xdr));
  } catch (error) {
    throw new Fault(
      "failed",
      error instanceof ShapeError ? `its answer's ${error.description}` : "its answer is not XDR",
    );
  }
}

export function answerOf<Output>(
  reply: z.output<typeof replySchema>,
  returns: Shape<Output>,
): Answer<Output> & { ledger: number } {
  const { latestLedger: ledger, error = "", results } = reply;
  if (results?.[0]) return { kind: "value", ledger, value: resultOf(results[0].xdr, returns) };
  // The lines after the first are a log, which may name errors that the contract recovered from.
  const reason = error.split("\n", 1)[0]?.slice(0, 200) ?? "";
  const code = /Error\(Contract, #(\d+)\)/.exec(reason)?.[1];
  return { kind: "failed", ledger, code: code ? Number(code) : null, reason };
}

/** The rest of a step waits for its views, so a node that was slow to fail rests for as long again. */
async function simulate(endpoint: Endpoint, params: object) {
  const startedMs = Date.now();
  return endpoint.call("simulateTransaction", params, replySchema).catch((error) => {
    if (!(error instanceof Fault)) throw error;
    throw new Fault(error.kind, error.message, {
      retryAfterMs: Math.max(error.retryAfterMs ?? 0, Date.now() - startedMs),
    });
  });
}

/** Calls contracts' views. It keeps its own record of the nodes, so that failing views do not hold up events. */
export class Viewer {
  readonly #network: Network;
  readonly #nodes: Failover;
  readonly #nodesForOptional: Failover;
  readonly #inTurn = pLimit(1);

  constructor(urls: readonly string[], network: Network) {
    this.#network = network;
    this.#nodes = new Failover(urls, network);
    this.#nodesForOptional = new Failover(urls, network);
  }

  forgive(): void {
    this.#nodes.forgive();
    this.#nodesForOptional.forgive();
  }

  /** One connection is left for the ledgers. */
  fitTo(connections: number): void {
    this.#inTurn.concurrency = Math.max(1, Math.min(connections, CONNECTIONS) - 1);
  }

  /** An answer that is damaged, or not of a ledger in that range, is asked for again, of the next node. */
  async call<Output>(view: View<Output>, [from, to]: Range): Promise<Answer<Output>> {
    const { redact } = this.#network.host;
    const params = { transaction: envelopeOf(view) };
    const ask = async (endpoint: Endpoint) => {
      if (this.#network.allowance <= RESERVED_REQUESTS) throw new Error("the step has no requests left for it");
      const reply = await simulate(endpoint, params);
      reply.error &&= redact(reply.error);
      const answer = answerOf(reply, view.returns);
      if (answer.ledger < from) throw new Fault("failed", `it lags at ledger ${answer.ledger}`);
      if (answer.ledger >= to) throw new Fault("failed", `it answers for ledger ${answer.ledger}, far past the head`);
      return answer;
    };
    return this.#inTurn(() => (view.optional ? this.#nodesForOptional : this.#nodes).ask(ask)).catch((error) => {
      if (isCloudLimit(error)) throw error;
      return { kind: "unanswered", reason: redact(messageOf(error)) };
    });
  }
}
