// The answers to a batch's calls: from the database if they are there, or else from the chain and then stored.
import { and, eq, lte, sql } from "drizzle-orm";
import { uniqBy } from "es-toolkit";
import { type Address, type Hex, isAddress, isHex, sha256, stringToBytes } from "viem";
import { upsert } from "../../../../store/write.ts";
import type { ProjectionContext } from "../../../../sync/stream/definition.ts";
import { callTable } from "../call-table.ts";
import type { RawLog, Subscription } from "../model.ts";
import type { EvmEvent } from "../types.ts";
import type { BlockCaller } from "./block-caller.ts";
import type { CallOutcome, CallRequest } from "./client.ts";
import type { Delivery } from "./deliveries.ts";
import { learnCalldata, learnText, type Pattern, withPattern } from "./template.ts";

interface CallPattern extends Pattern {
  request(event: EvmEvent): CallRequest;
  together: boolean;
  /** How many of its subscription's latest events, in a row, made the call that it predicted. */
  streak: number;
}

/** What outlasts a batch. */
export interface CallMemory {
  caller(): BlockCaller;
  patterns: Map<Subscription, CallPattern[]>;
  /** Answers that may not have been committed, as when a later event of their batch failed. */
  recent: Map<string, CallOutcome>;
}

const ANSWERS_PER_QUERY = 5_000;
const MAX_RECENT = 5_000;
const MAX_PATTERNS = 16;
/** Calls cost money, so a pattern is trusted for only this many events for each that it has got right. */
const EVENTS_PER_STREAK = 8;
const MAX_PREFETCHED = 500;

const describe = ({ target, data, from = "0x" }: CallRequest): string => `${target}:${from}:${data}`;

const callKey = ({ blockHash }: RawLog, request: CallRequest): string =>
  sha256(stringToBytes(`${blockHash}:${describe(request)}`)).slice(2, 34);

function learn(example: EvmEvent, { target, data, from }: CallRequest, together: boolean): CallPattern {
  const makeTarget = learnText(example, target);
  const makeData = learnCalldata(example, data);
  const request = (event: EvmEvent) => ({ target: makeTarget(event) as Address, data: makeData(event) as Hex, from });
  return { example, request, together, streak: 0, describe: (event) => describe(request(event)) };
}

export class StoredCalls {
  readonly #memory: CallMemory;
  readonly #context: ProjectionContext;
  readonly #lastBlock: number;
  readonly #answers = new Map<string, CallOutcome>();
  readonly #underway = new Map<string, Promise<CallOutcome>>();
  readonly #unstored = new Map<string, typeof callTable.$inferInsert>();
  /** What the handler under way has asked for. */
  readonly #made = new Map<string, { request: CallRequest; together: boolean }>();
  /** Stored answers have been read up to here. */
  #read = { block: -1, call: "" };
  #reading: Promise<void> | undefined;

  constructor(memory: CallMemory, context: ProjectionContext, lastBlock: number) {
    this.#memory = memory;
    this.#context = context;
    this.#lastBlock = lastBlock;
    if (memory.recent.size > MAX_RECENT) memory.recent.clear();
  }

  /** Only what is in memory. */
  known(log: RawLog, request: CallRequest): CallOutcome | undefined {
    return this.#answers.get(callKey(log, request));
  }

  /** @param upcoming The deliveries from the one under way on. Called only if the chain has to be asked. */
  async answer(log: RawLog, requests: CallRequest[], together: boolean, upcoming: () => readonly Delivery[]) {
    for (const request of requests) this.#made.set(describe(request), { request, together });
    while (this.#read.block <= log.block) {
      this.#reading ??= this.#readStored(log.block);
      await this.#reading;
    }
    const { outcomes, asked } = this.#obtain(log, requests, together);
    if (asked > 0) this.#prefetch(upcoming());
    return Promise.all(outcomes);
  }

  /** Learns from the calls that a handler has just made, or not made. */
  afterHandler({ subscription, event }: Delivery): void {
    let patterns = this.#memory.patterns.get(subscription);
    if (!patterns && this.#made.size === 0) return;
    patterns ??= [];
    const predicted = new Set<string>();
    for (const pattern of patterns) {
      const call = pattern.describe(event);
      pattern.streak = this.#made.has(call) ? pattern.streak + 1 : 0;
      predicted.add(call);
    }
    for (const [call, { request, together }] of [...this.#made].slice(0, MAX_PATTERNS)) {
      if (predicted.has(call)) continue;
      // The patterns that have been failing are the first to make room.
      patterns = withPattern(
        patterns.toSorted((a, b) => a.streak - b.streak),
        learn(event, request, together),
        MAX_PATTERNS,
      );
    }
    this.#memory.patterns.set(subscription, patterns);
    this.#made.clear();
  }

  /** Waits for the requests under way, and adds every new answer to the commit. Gives how many there are. */
  async finish(): Promise<number> {
    await Promise.allSettled(this.#underway.values());
    if (this.#unstored.size > 0) this.#context.writes.push(upsert(callTable, this.#unstored.values()));
    return this.#unstored.size;
  }

  async #readStored(fromBlock: number): Promise<void> {
    const { source, block, call } = callTable;
    const after = this.#read.block < fromBlock ? { block: fromBlock, call: "" } : this.#read;
    const follows = sql`(${block}, ${call}) > (${after.block}, ${after.call})`;
    const rows = await this.#context.host.db
      .select()
      .from(callTable)
      .where(and(eq(source, this.#context.number), follows, lte(block, this.#lastBlock)))
      .orderBy(block, call)
      .limit(ANSWERS_PER_QUERY);
    for (const row of rows) this.#answers.set(row.call, row);
    this.#read = rows[ANSWERS_PER_QUERY - 1] ?? { block: this.#lastBlock + 1, call: "" };
    this.#reading = undefined;
  }

  #obtain(log: RawLog, requests: readonly CallRequest[], together: boolean) {
    const keyed = requests.map((request) => ({ request, key: callKey(log, request) }));
    const keep = (key: string, outcome: CallOutcome) => {
      this.#answers.set(key, outcome);
      this.#memory.recent.set(key, outcome);
      this.#unstored.set(key, { source: this.#context.number, block: log.block, call: key, ...outcome });
      return outcome;
    };
    for (const { key } of keyed) {
      const recent = this.#memory.recent.get(key);
      if (recent && !this.#answers.has(key)) keep(key, recent);
    }

    const missing = uniqBy(keyed, ({ key }) => key).filter(
      ({ key }) => !this.#answers.has(key) && !this.#underway.has(key),
    );
    const toAsk = missing.map(({ request }) => request);
    const asked = toAsk.length > 0 ? this.#memory.caller().call(log, toAsk, together) : [];
    for (const [index, { key }] of missing.entries()) {
      const kept = (asked[index] as Promise<CallOutcome>).then((outcome) => keep(key, outcome));
      this.#underway.set(key, kept);
      // Nobody may ever wait for a call that was only predicted.
      kept.catch(() => {}).then(() => this.#underway.delete(key));
    }
    const outcomes = keyed.map(
      ({ key }) => this.#answers.get(key) ?? (this.#underway.get(key) as Promise<CallOutcome>),
    );
    return { outcomes, asked: asked.length };
  }

  #prefetch(upcoming: readonly Delivery[]): void {
    const seen = new Map<Subscription, number>();
    for (const { log, subscription, event } of upcoming) {
      if (log.block >= this.#read.block || this.#underway.size >= MAX_PREFETCHED) return;
      const distance = (seen.get(subscription) ?? 0) + 1;
      seen.set(subscription, distance);
      const trusted = this.#memory.patterns
        .get(subscription)
        ?.filter(({ streak }) => distance <= (streak - 1) * EVENTS_PER_STREAK);
      for (const [together, patterns] of Map.groupBy(trusted ?? [], (pattern) => pattern.together)) {
        const requests = patterns.map((pattern) => pattern.request(event));
        const wellFormed = requests.filter(({ target, data }) => isAddress(target, { strict: false }) && isHex(data));
        this.#obtain(log, wellFormed, together);
      }
    }
  }
}
