// Asks every endpoint for a block's logs, both ways, and compares their answers with the stored logs.
import { countBy, isEqual, maxBy, uniqBy } from "es-toolkit";
import { messageOf } from "../../../../core/errors.ts";
import { contains, type Range } from "../../../../core/ranges.ts";
import { isOurFailure } from "../../../../sync/stream/audit.ts";
import { readLimit } from "../../../../sync/stream/event-log.ts";
import { fetchHeader } from "../../chain.ts";
import type { RpcClient } from "../../rpc/client.ts";
import type { RawLog } from "../model.ts";
import type { EventsStep, ReadVia } from "../state.ts";

/** The part of the driver that the checks use. */
export interface BlockReader {
  readonly rpc: RpcClient;
  readBlocks(range: Range, step: EventsStep, via?: ReadVia): Promise<{ logs: RawLog[]; until: number }>;
}

/** The logs of some blocks, each as text. Indexes are left out, since nodes number the same logs differently. */
export interface Listing {
  blocks: Map<number, string[]>;
  /** The first block that it does not cover. */
  until: number;
}

/** What one endpoint says of one block, by its receipts or by `eth_getLogs`. */
export interface NodeAnswer {
  via: ReadVia;
  logs: readonly string[];
}

export type Verdict =
  /** `confirmed` by receipts, or by two endpoints. */
  | { kind: "right"; confirmed: boolean }
  | { kind: "wrong"; via: ReadVia; reason: string }
  | { kind: "disputed" | "unknown"; reason: string };

/** A log is listed once for each of its filters, since it can have been lost for just one of them. */
function list(logs: readonly RawLog[], until: number): Listing {
  const blocks = new Map<number, string[]>();
  for (const [block, some] of Map.groupBy(logs, (log) => log.block)) {
    blocks.set(
      block,
      some.flatMap(({ filters, blockHash, address, topics, data }) =>
        filters.map((filter) => `${filter} ${blockHash} ${address} ${topics} ${data}`),
      ),
    );
  }
  return { blocks, until };
}

/** Leaves out the logs that are kept only for what the config no longer wants. */
export async function listStored(step: EventsStep, range: Range): Promise<Listing> {
  const { events, until } = await step.log.readPositions(step.db, range, readLimit(step.budget));
  const wanted = ({ filters, block }: RawLog) =>
    filters.filter((id) => step.wanted.filters.includes(id) && contains([step.wanted.bounds?.[id] ?? range], block));
  const logs = events.map((log) => ({ ...log, filters: wanted(log) }));
  return list(
    logs.filter(({ filters }) => filters.length > 0),
    until,
  );
}

/** Gives the reason if the endpoint has no answer. */
export async function listFrom(
  reader: BlockReader,
  step: EventsStep,
  range: Range,
  via: ReadVia,
): Promise<Listing | string> {
  try {
    const { logs, until } = await reader.readBlocks(range, step, via);
    return list(logs, until);
  } catch (error) {
    if (isOurFailure(error)) throw error;
    return step.host.redact(messageOf(error));
  }
}

/** Whether `all` has each of `some`, as many times. */
export function includesAll(all: readonly string[], some: readonly string[]): boolean {
  const left = countBy(all, (log) => log);
  return Object.entries(countBy(some, (log) => log)).every(([log, count]) => (left[log] ?? 0) >= count);
}

export const onlyLacks = (logs: readonly string[], all: readonly string[]): boolean =>
  logs.length < all.length && includesAll(all, logs);

/** Only receipts are sure to list a block's logs in their order. */
export const agrees = ({ via, logs }: NodeAnswer, other: readonly string[]): boolean =>
  via.receipts ? isEqual(logs, other) : logs.length === other.length && includesAll(logs, other);

const describeVia = ({ endpoint, receipts }: ReadVia): string =>
  `${receipts ? "the receipts of " : ""}${endpoint ?? "the node"}`;

/**
 * Nodes lose logs far more often than they invent them, and receipts are closer to the chain than a log index is.
 * So one endpoint's receipts suffice to add a log, but it takes two endpoints to remove one.
 */
export function compareAnswers(stored: readonly string[], answers: readonly NodeAnswer[]): Verdict {
  const byReceipts = answers.filter(({ via }) => via.receipts);
  const endpoints = (some: readonly NodeAnswer[]) => uniqBy(some, ({ via }) => via.endpoint).length;
  const backing = (logs: readonly string[]) => answers.filter((answer) => agrees(answer, logs));
  const counts = ({ via, logs }: NodeAnswer) =>
    logs.length === stored.length
      ? `its ${stored.length} stored logs are not those of ${describeVia(via)}`
      : `${stored.length} logs are stored, against ${logs.length} from ${describeVia(via)}`;

  // Beside receipts, `eth_getLogs` counts only for a log that two endpoints have, or one that has no receipts.
  const counted = answers.filter(
    ({ via, logs }) =>
      via.receipts || endpoints(backing(logs)) > 1 || !byReceipts.some((other) => other.via.endpoint === via.endpoint),
  );
  const differing = counted.filter((answer) => !agrees(answer, stored));
  const ours = backing(stored);
  // An answer that only lacks logs says nothing against one that has them.
  const conflicting = differing.filter((answer) => ours.length === 0 || !onlyLacks(answer.logs, stored));
  const best = maxBy(conflicting, ({ via, logs }) => logs.length + (via.receipts ? 0.5 : 0));
  if (!best) return { kind: "right", confirmed: ours.some(({ via }) => via.receipts) || endpoints(ours) > 1 };

  const support = endpoints(backing(best.logs));
  const hasEverything = [stored, ...conflicting.map(({ logs }) => logs)].every((logs) => includesAll(best.logs, logs));
  const against = ours.filter(({ via }) => via.receipts || !best.via.receipts);
  const isClear = onlyLacks(best.logs, stored)
    ? support > 1 && best.via.receipts
    : (hasEverything && best.logs.length > stored.length) ||
      (support > endpoints(against) && conflicting.every(({ logs }) => includesAll(best.logs, logs)));
  if (isClear) return { kind: "wrong", via: best.via, reason: counts(best) };
  if (endpoints(ours) > support) return { kind: "right", confirmed: true };
  // An empty list is also what a node gives for history that it has dropped.
  return {
    kind: onlyLacks(best.logs, stored) && byReceipts.length === 0 ? "unknown" : "disputed",
    reason: counts(best),
  };
}

/** Whether the endpoint has the branch that is stored. If not, any difference may be a reorg's. */
async function isOnOurBranch({ rpc }: BlockReader, step: EventsStep, name: string, block: number): Promise<boolean> {
  const { cursor, hash, finalized } = step.state;
  if (block <= (finalized ?? -1)) return true;
  const node = rpc.via(...rpc.endpoints.filter((endpoint) => endpoint.name === name));
  const header = await fetchHeader(node, { block: cursor }).catch((error: unknown) => {
    if (isOurFailure(error)) throw error;
  });
  return hash !== null && header?.hash === hash;
}

export async function crossCheckBlock(reader: BlockReader, step: EventsStep, block: number): Promise<Verdict> {
  const range: Range = [block, block + 1];
  const answers: NodeAnswer[] = [];
  let reason = "no endpoint has the branch that is stored";
  for (const { name: endpoint } of reader.rpc.endpoints) {
    const own: NodeAnswer[] = [];
    for (const via of [{ endpoint, receipts: true }, { endpoint }]) {
      const listing = await listFrom(reader, step, range, via);
      if (typeof listing === "string") reason = listing;
      else own.push({ via, logs: listing.blocks.get(block) ?? [] });
    }
    if (own.length > 0 && (await isOnOurBranch(reader, step, endpoint, block))) answers.push(...own);
  }
  if (answers.length === 0) return { kind: "unknown", reason };
  return compareAnswers((await listStored(step, range)).blocks.get(block) ?? [], answers);
}
