import { TransactionEnvelope } from "@stellar/stellar-sdk/xdr";
import pLimit from "p-limit";
import { z } from "zod";
import { CONNECTIONS } from "../../engine/budget.ts";
import { BudgetSpentError, messageOf } from "../../engine/errors.ts";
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

const replySchema = z.object({
  latestLedger: z.int(),
  error: z.string().optional(),
  results: z.array(z.object({ xdr: z.string() })).optional(),
});

export function envelopeOf({ contract, name, args }: Omit<View<unknown>, "returns">): string {
  const call = { invoke_contract: { contract_address: contract, function_name: name, args } };
  const operation = { source_account: null, body: { invoke_host_function: { host_function: call, auth: [] } } };
  const tx = { source_account: NOBODY, fee: 100, seq_num: "0", cond: "none", memo: "none", ext: "v0" };
  return TransactionEnvelope.fromJson({ tx: { tx: { ...tx, operations: [operation] }, signatures: [] } }).toXdr(
    "base64",
  );
}

export function answerOf<Output>(reply: z.output<typeof replySchema>, returns: Shape<Output>): Answer<Output> {
  const { latestLedger: ledger, error, results } = reply;
  if (!error) return { kind: "value", ledger, value: returns(decodeValue(results?.[0]?.xdr ?? "")) };
  // The lines after the first are a log, which may name errors that the contract recovered from.
  const reason = error.split("\n", 1)[0]?.slice(0, 200) ?? "";
  const code = /Error\(Contract, #(\d+)\)/.exec(reason)?.[1];
  return { kind: "failed", ledger, code: code ? Number(code) : null, reason };
}

/** New ledgers wait for views, so a node that was slow to fail rests for as long again, while they are read. */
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
  readonly #inTurn = pLimit(CONNECTIONS);

  constructor(urls: readonly string[], network: Network) {
    this.#network = network;
    this.#nodes = new Failover(urls, network);
    this.#nodesForOptional = new Failover(urls, network);
  }

  forgive(): void {
    this.#nodes.forgive();
    this.#nodesForOptional.forgive();
  }

  /** An answer from before `notBefore` is a lagging node's, and the next node is asked. */
  async call<Output>(view: View<Output>, notBefore: number): Promise<Answer<Output>> {
    const { redact } = this.#network.host;
    const params = { transaction: envelopeOf(view) };
    const nodes = view.optional ? this.#nodesForOptional : this.#nodes;
    try {
      const reply = await this.#inTurn(() =>
        nodes.ask(async (endpoint) => {
          const reply = await simulate(endpoint, params);
          if (reply.latestLedger < notBefore) throw new Fault("failed", `it lags at ledger ${reply.latestLedger}`);
          return reply;
        }),
      );
      return answerOf({ ...reply, error: reply.error && redact(reply.error) }, view.returns);
    } catch (error) {
      if (error instanceof BudgetSpentError) throw error;
      const reason = error instanceof ShapeError ? `its answer's ${error.description}` : messageOf(error);
      return { kind: "unanswered", reason: redact(reason) };
    }
  }
}
