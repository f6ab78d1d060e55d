// Runs handlers on made-up events, with no node and no database.
import { delay } from "es-toolkit";
import {
  type Address,
  encodeAbiParameters,
  encodeErrorResult,
  encodeFunctionResult,
  getAbiItem,
  type Hex,
  parseAbi,
  toHex,
  zeroAddress,
} from "viem";
import { messageOf } from "../../../../core/errors.ts";
import { suggest } from "../../../../core/nearest.ts";
import type { Row } from "../../../../store/table.ts";
import type { TableRow, UserTable } from "../../../../store/user-tables/table.ts";
import { areNamed, findEvent, isHashed } from "../abi.ts";
import type { EventsConfig } from "../config.ts";
import { eventDecoder } from "../decode.ts";
import type { RawLog, Subscription } from "../model.ts";
import { eventTopics } from "../subscriptions.ts";
import type { Contracts, Db, Events, EvmEvent } from "../types.ts";
import type { CallOutcome, ContractRead } from "./client.ts";
import { openDb } from "./db.ts";
import { eventId, toEvent } from "./deliveries.ts";
import { Invocation, never } from "./invocation.ts";
import { MemoryRows } from "./memory-rows.ts";
import { rulesAmong } from "./row-rules.ts";
import { runHandler } from "./run-handler.ts";

export interface TestOptions {
  /** Answers each call of `context.client` with what the function returns. If it throws, the call reverts. */
  readContract?(call: ContractRead & { args: readonly unknown[]; blockNumber: bigint }): unknown;
}

/** What is left out is made up. Each event is in the block after the last, 12 seconds later. */
export type MadeUpEvent<Event> = {
  args: Event extends { args: infer Args } ? Args : never;
  /** By default the contract's first, or else the zero address. */
  address?: Address;
  logIndex?: number;
} & { [Part in keyof Event & ("block" | "transaction" | "transactionReceipt")]?: Partial<Event[Part]> };

export interface HandlerTest<All extends Contracts, Tables extends UserTable> {
  /** Runs the event's handler. If that fails, this throws its error, and none of its writes remain. */
  emit<Name extends keyof Events<All> & string>(name: Name, event: MadeUpEvent<Events<All>[Name]>): Promise<void>;
  /** In the order in which they were first written. */
  rows<T extends Tables>(table: T): TableRow<T>[];
  /** As handlers have it, to put rows there first or to find one. */
  db: Db<Tables>;
}

type AnyEvent = MadeUpEvent<EvmEvent & { transactionReceipt: object }>;

const FIRST_TIME = 1_700_000_000;
const ERROR_ABI = parseAbi(["error Error(string)"]);

function findSubscription({ contracts, subscriptions, handlers }: EventsConfig, typed: string): Subscription {
  const [contract = "", event = ""] = typed.split(":");
  const abi = contracts[contract]?.abi;
  const name = abi && `${contract}:${findEvent(abi as never, event)[0]}`;
  const found = subscriptions.find((subscription) => subscription.name === name);
  if (found && handlers?.[found.name]) return found;
  throw new Error(`${typed} has no handler. ${suggest(typed, Object.keys(handlers ?? {}))}`);
}

/** The arguments go through a real log, so that a handler gets them as it would from a chain. */
function makeLog({ name, event, filters }: Subscription, given: AnyEvent, last: RawLog | undefined): RawLog {
  const inputs = event.inputs.map((input, place) => {
    const value = (given.args as Row)?.[areNamed(event.inputs) ? (input.name as string) : place];
    if (value === undefined) throw new Error(`${name} needs the argument ${input.name || place}`);
    return { ...input, ...(isHashed(input) && { type: "bytes32" }), value };
  });
  const encode = (some: typeof inputs) =>
    encodeAbiParameters(
      some,
      some.map(({ value }) => value),
    ).toLowerCase() as Hex;
  const indexed = inputs.filter(({ indexed }) => indexed).map((input) => encode([input]));

  const block = Number(given.block?.number ?? (last?.block ?? 0) + 1);
  const sameBlock = last?.block === block ? last : undefined;
  const logIndex = given.logIndex ?? (sameBlock?.logIndex ?? -1) + 1;
  const [address = zeroAddress] = [filters[0]?.addresses].flat().filter((one) => typeof one === "string");
  return {
    key: 0,
    block,
    blockHash: toHex(block, { size: 32 }),
    timestamp: Number(given.block?.timestamp ?? sameBlock?.timestamp ?? (last ? last.timestamp + 12 : FIRST_TIME)),
    logIndex,
    transactionIndex: 0,
    transactionHash: toHex((BigInt(block) << 64n) + BigInt(logIndex), { size: 32 }),
    address: (given.address ?? address).toLowerCase() as Address,
    topics: [...(eventTopics(event)[0] ?? []), ...indexed],
    data: encode(inputs.filter(({ indexed }) => !indexed)),
    filters: [],
    included: null,
  };
}

async function answerWith(
  answer: NonNullable<TestOptions["readContract"]>,
  read: ContractRead,
  block: number,
): Promise<CallOutcome> {
  const call = { ...read, args: read.args ?? [] };
  let result: unknown;
  try {
    result = await answer({ ...call, blockNumber: BigInt(block) });
  } catch (error) {
    return { kind: "reverted", data: encodeErrorResult({ abi: ERROR_ABI, args: [messageOf(error)] }) };
  }
  if (result === undefined) throw new Error(`Give testHandlers a readContract that answers ${read.functionName}.`);
  // Among overloads, only the arguments tell which function is meant.
  return {
    kind: "returned",
    data: encodeFunctionResult({ abi: [getAbiItem({ ...call, name: read.functionName })], result } as never),
  };
}

/**
 * Runs a source's handlers on made-up events, with the rows in memory.
 *
 * @example
 * const test = testHandlers(token);
 * await test.emit("Token:Transfer", { args: { from: zeroAddress, to: alice, value: 5n } });
 * assert.deepEqual(test.rows(account), [{ address: alice, balance: 5n }]);
 */
export function testHandlers<All extends Contracts, Tables extends Record<string, UserTable>>(
  source: { eventsConfig: EventsConfig; types?: { contracts: All; tables: Tables } },
  { readContract = () => undefined }: TestOptions = {},
): HandlerTest<All, Tables[keyof Tables]> {
  const config = source?.eventsConfig;
  if (!config?.subscriptions) throw new Error("testHandlers takes one source, as evmEvents() gives it.");
  const rows = new MemoryRows(rulesAmong(config.tables));
  let last: RawLog | undefined;

  async function emit(name: string, given: AnyEvent): Promise<void> {
    const subscription = findSubscription(config, name);
    const log = makeLog(subscription, given, last);
    last = log;
    const event = toEvent(log, subscription, eventDecoder(subscription.event)(log), eventId(log));
    for (const part of ["block", "transaction", "transactionReceipt"] as const) {
      Object.assign(Reflect.get(event, part) ?? {}, given[part]);
    }

    // As in a deployment, a handler cannot catch what is not the chain's answer.
    const { promise: interrupted, reject } = Promise.withResolvers<never>();
    const answer = (_: unknown, __: unknown, reads: ContractRead[]) =>
      Promise.all(reads.map((read) => answerWith(readContract, read, log.block))).catch((error: unknown) => {
        reject(error);
        return never<CallOutcome[]>();
      });
    const written = new MemoryRows(rows.rules, (rules, key) => rows.get(rules, key));
    const handled = runHandler(config, { subscription, event }, new Invocation(reject), written, answer);
    await Promise.race([handled.then(() => delay(0)), interrupted]);
    rows.addAll(written);
  }

  return {
    emit: emit as never,
    rows(table) {
      const rules = rows.rules(table);
      return rows.all(rules).map(rules.copy);
    },
    db: openDb(new Invocation(() => {}), rows),
  };
}
