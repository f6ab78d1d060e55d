/** The blocks that have been mined, with their transactions and logs, as they truly are. */
import { derive, hash, randomHex, sequence } from "../../random.ts";
import { BRANCHES, blockHash } from "../header.ts";
import { countWhere } from "../sorted.ts";
import type { ChainSpec } from "../spec.ts";
import { createTimeline, type Timeline } from "../timeline.ts";
import { createPool, deploy, type Place, randomSwap, randomTransfer, transfer } from "./contracts.ts";
import { madeUpLog } from "./made-up.ts";
import { type ActivitySpec, FACTORY, type LogContent, type Stretch, TOKEN, type Transaction } from "./spec.ts";
import { State } from "./state.ts";

export interface MinedTransaction {
  block: number;
  blockHash: string;
  time: number;
  index: number;
  /** Ends in its block, so that a node can look it up. */
  hash: string;
  /** The index in the block of its first log. */
  firstLogIndex: number;
  logs: LogContent[];
}

type Run = (place: Place) => LogContent[];

export class Ledger {
  readonly state = new State();
  head: number;
  readonly #transactions: MinedTransaction[] = [];
  readonly #activity: ActivitySpec;
  readonly #timeline: Timeline;
  readonly #chainSeed: number;
  readonly #emptyHeights: ReadonlySet<number>;
  /** Each holds from its block until the next. */
  #forks: { from: number; seed: number }[];
  #reorgs = 0;

  constructor(spec: ChainSpec, activity: ActivitySpec) {
    this.#activity = activity;
    this.#emptyHeights = new Set(spec.emptyHeights);
    this.#timeline = createTimeline(spec);
    this.#chainSeed = derive(spec.seed ?? 0, `headers ${spec.chainId}`);
    this.#forks = [{ from: 0, seed: this.#chainSeed }];
    this.head = activity.firstBlock - 1;
    for (const stretch of activity.history) this.mine(stretch);
  }

  /** What the block's hash and made-up transactions come from. */
  seedAt(block: number): number {
    return this.#forks.findLast(({ from }) => from <= block)?.seed ?? this.#chainSeed;
  }

  hashOf(block: number): string {
    return `0x${blockHash(this.seedAt(block), block, BRANCHES.first)}`;
  }

  transactionsIn(from: number, to = from): MinedTransaction[] {
    const before = (limit: number) => countWhere(this.#transactions, ({ block }) => block < limit);
    return this.#transactions.slice(before(from), before(to + 1));
  }

  mine(stretch: Stretch): void {
    this.#mine(stretch, this.head + 1, this.head + (stretch.blocks ?? 1));
  }

  /** Mines the blocks that are due by a Unix time, if the chain is live. */
  follow(time: number): void {
    const { live } = this.#activity;
    if (!live) return;
    const phases = Array.isArray(live) ? live : [{ ...live, from: 0 }];
    const due = this.#timeline.blockAtMillis(time * 1000);
    while (this.head < due) {
      const next = this.head + 1;
      const begun = countWhere(phases, ({ from }) => from <= next);
      const stretch: Stretch = phases[begun - 1] ?? {};
      const length = stretch.blocks ?? 1;
      const start = next - (next % length);
      this.#mine(stretch, start, Math.min(due + 1, start + length, phases[begun]?.from ?? Infinity) - 1);
    }
  }

  /** Abandons the newest blocks. Those mined in their place have other hashes and other made-up transactions. */
  abandon(depth: number): void {
    this.head -= depth;
    this.#transactions.length = countWhere(this.#transactions, ({ block }) => block <= this.head);
    this.state.dropAfter(this.head);
    const kept = this.#forks.filter(({ from }) => from <= this.head);
    this.#forks = [...kept, { from: this.head + 1, seed: hash(this.#chainSeed, ++this.#reorgs) }];
  }

  /** Mines up to block `last` of a stretch that begins at block `start`. */
  #mine(stretch: Stretch, start: number, last: number): void {
    const { blocks = 1, transactions = [] } = stretch;
    const kinds = trafficRuns(stretch);
    const dueBefore = (offset: number, count: number): number => Math.ceil((offset * count) / blocks);
    for (let block = this.head + 1; block <= last; ) {
      const offset = block - start;
      const runs = offset === 0 ? transactions.map(scriptedRun) : [];
      for (const { count, run } of kinds) {
        const due = dueBefore(offset + 1, count) - dueBefore(offset, count);
        for (let made = 0; made < due; made++) runs.push(run);
      }
      if (runs.length > 0 && !this.#emptyHeights.has(block)) this.#fill(block, runs);
      // On to the next block that has a transaction.
      block =
        start + Math.min(...kinds.map(({ count }) => Math.floor((dueBefore(offset + 1, count) * blocks) / count)));
    }
    this.head = last;
  }

  #fill(block: number, runs: Run[]): void {
    const [seed, time, blockHash] = [this.seedAt(block), this.#timeline.timeOf(block), this.hashOf(block)];
    const blockSeed = hash(seed + 3, block);
    const place: Place = { state: this.state, block, time, seed, random: sequence(blockSeed) };
    let firstLogIndex = 0;
    for (const [index, run] of runs.entries()) {
      const logs = run(place);
      for (const { address } of logs) deploy(place, address);
      const own = `0x${randomHex(hash(blockSeed + 1, index), 28).slice(4)}${block.toString(16).padStart(12, "0")}`;
      this.#transactions.push({ block, blockHash, time, index, hash: own, firstLogIndex, logs });
      firstLogIndex += logs.length;
    }
  }
}

function trafficRuns(stretch: Stretch): { count: number; run: Run }[] {
  return [stretch, ...(stretch.also ?? [])].flatMap((traffic) => {
    const { token = TOKEN, factory = FACTORY, holders = 20, constructorLogs = false } = traffic;
    const kinds: { count: number; run: Run }[] = [
      { count: traffic.transfers ?? 0, run: (place) => randomTransfer(place, token, holders) },
      { count: traffic.pools ?? 0, run: (place) => createPool(place, factory, constructorLogs) },
      { count: traffic.swaps ?? 0, run: (place) => randomSwap(place, factory) },
      ...(traffic.events ? [{ count: traffic.events.count, run: madeUpLog(traffic.events) }] : []),
    ];
    return kinds.filter(({ count }) => count > 0);
  });
}

function scriptedRun(transaction: Transaction): Run {
  if ("logs" in transaction) {
    const logs = transaction.logs.map((log) => ({ ...log, address: log.address.toLowerCase() }));
    return () => Array.from({ length: transaction.repeat ?? 1 }, () => logs).flat();
  }
  const { token = TOKEN, from, to, value } = transaction.transfer;
  return (place) => [transfer(place, token.toLowerCase(), from.toLowerCase(), to.toLowerCase(), BigInt(value))];
}
