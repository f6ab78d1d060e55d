import { chunk, memoize, uniqBy } from "es-toolkit";
import { z } from "zod";
import { DAY, nowSeconds } from "../../core/time.ts";
import { Fault } from "../../net/fault.ts";
import { call, MAX_SCAN, type StellarConnection, type StellarEndpoint } from "./endpoint.ts";
import { cursorLedger, isFeeEvent, isLedgerEnd, type SorobanEvent } from "./event.ts";
import { prunedBefore } from "./failover.ts";
import { decodeValue } from "./value-codec.ts";

/** The events of one reply, and how far the reply reached. */
export interface EventBatch {
  events: SorobanEvent[];
  /** Every event up to here is among them. It may lie inside a transaction. */
  cursor: string;
  /** The close time of the cursor's ledger, if the reply tells. */
  closedAt: number | null;
  head: { ledger: number; closedAt: number };
}

export const CONTRACTS_PER_FILTER = 5;
export const MAX_FILTERS = 5;

const id = z.string().regex(/^\d{19}-\d{10}$/);

/**
 * `getEvents` sends times as strings, and `getLedgers` some as numbers. A time far ahead, such as one in milliseconds,
 * is refused: the source would count as fresh for ever.
 */
export const seconds = z
  .union([z.int(), z.string().regex(/^\d+$/).transform(Number)])
  .refine((time) => time < nowSeconds() + 365 * DAY);

const eventSchema = z.object({
  id,
  ledger: z.int(),
  ledgerClosedAt: z.iso.datetime({ offset: true }),
  txHash: z.string(),
  contractId: z.string(),
  topic: z.array(z.string()).nullish(),
  value: z.string(),
  inSuccessfulContractCall: z.boolean().optional(),
});

const replySchema = z.object({
  events: z.compile(z.array(eventSchema)),
  cursor: id,
  latestLedger: z.int(),
  oldestLedger: z.int(),
  latestLedgerCloseTime: seconds,
});

const untrue = (what: string) => new Fault("flaky", `its getEvents reply ${what}`);

/** Checks a reply to a request for what follows `after`, and decodes it. */
export function checkReply(
  reply: z.output<typeof replySchema>,
  after: string,
  contracts: readonly string[],
): EventBatch {
  const { cursor, latestLedger, latestLedgerCloseTime } = reply;
  if (cursor < after || (cursor === after && cursorLedger(cursor) < latestLedger)) throw untrue("makes no progress");
  if (cursorLedger(cursor) > latestLedger) throw untrue("has a cursor past its latest ledger");

  const decodeTopic = memoize(decodeValue);
  const fresh = uniqBy(reply.events, (event) => event.id).filter((event) => event.id > after);
  if (!isLedgerEnd(cursor) && cursor !== fresh.at(-1)?.id) throw untrue("has a cursor that is not its last event");
  const events = fresh.flatMap((event, index) => {
    const { id, ledger, txHash, contractId: contract } = event;
    const closedAt = Math.floor(Date.parse(event.ledgerClosedAt) / 1000);
    if (id > (fresh[index + 1]?.id ?? cursor) || cursorLedger(id) !== ledger) throw untrue(`has ${id} out of order`);
    if (!contracts.includes(contract)) throw untrue(`has ${id} from a contract that was not asked for`);
    // Newer nodes leave the field out, which means success. A failed transaction is still charged its fee.
    if (event.inSuccessfulContractCall === false && !isFeeEvent(id)) return [];
    try {
      const topics = (event.topic ?? []).map((topic) => decodeTopic(topic));
      return [{ id, ledger, closedAt, txHash, contract, topics, value: decodeValue(event.value) }];
    } catch {
      throw untrue(`has ${id} in something other than XDR`);
    }
  });
  const closedAt = cursorLedger(cursor) === latestLedger ? latestLedgerCloseTime : null;
  return { events, cursor, closedAt, head: { ledger: latestLedger, closedAt: latestLedgerCloseTime } };
}

const ranOutOfTime = ({ kind, code, status }: Fault): boolean =>
  kind === "timed-out" || code === -32001 || status === 504;

/**
 * Repeats a request with a lower limit for as long as the endpoint refuses its size, and remembers what it took. An
 * endpoint that runs out of time may just be busy, so it gets a cooldown first, and a smaller request after that.
 */
export async function withinLimit<Reply>(
  { limits, scan }: StellarEndpoint,
  method: keyof StellarEndpoint["limits"],
  wanted: number,
  request: (limit: number) => Promise<Reply>,
  share = scan.value / MAX_SCAN,
): Promise<Reply> {
  for (;;) {
    const limit = Math.ceil(Math.min(wanted, limits[method].value) * share);
    try {
      const reply = await request(limit);
      scan.grow();
      return reply;
    } catch (error) {
      if (error instanceof Fault && ranOutOfTime(error)) scan.shrink();
      if (!(error instanceof Fault) || limit === 1) throw error;
      if (error.kind !== "oversized" && !(error.code === -32602 && /limit/i.test(error.message))) throw error;
      limits[method].refused(limit, Number(/exceed (\d+)/.exec(error.message)?.[1]));
    }
  }
}

/** The events that follow the cursor `after`. Past the ledger `through` it asks for as few as a node allows. */
export async function getEvents(
  connection: StellarConnection,
  contracts: readonly string[],
  after: string,
  wanted: number,
  through?: number,
): Promise<EventBatch> {
  const { endpoint } = connection;
  const ledger = cursorLedger(after);
  const next = isLedgerEnd(after) ? ledger + 1 : ledger;
  const isBounded = through !== undefined && next > ledger;
  const filters = chunk(contracts, CONTRACTS_PER_FILTER).map((contractIds) => ({ type: "contract", contractIds }));

  for (let narrowed = endpoint.scan.value < MAX_SCAN; ; ) {
    const oldest = endpoint.window?.oldest ?? 0;
    if (next < oldest) throw prunedBefore(oldest);
    // A node takes either a cursor or a range of ledgers. The head can be asked for only by cursor, and the start of
    // the window, or a scan with an end, only by range. So a narrowed scan asks again for a ledger that was begun.
    const again = narrowed && next === ledger;
    const scanEnd = narrowed ? next + (again ? 1 : endpoint.scan.value) : Number.POSITIVE_INFINITY;
    const end = Math.min(scanEnd, isBounded ? through + 1 : Number.POSITIVE_INFINITY);
    const endLedger = Number.isFinite(end) ? end : undefined;
    const byLedger = endLedger !== undefined || ledger < oldest || ledger === 0;
    const [start, cursor] = byLedger ? [{ startLedger: next, endLedger }, undefined] : [{}, after];
    try {
      const request = (limit: number) =>
        call(connection, "getEvents", { ...start, filters, pagination: { cursor, limit } }, replySchema);
      const reply = await withinLimit(endpoint, "getEvents", wanted, request, again ? 1 : undefined);
      endpoint.window = { oldest: reply.oldestLedger, latest: reply.latestLedger };
      if (again && reply.cursor <= after) narrowed = false;
      else if (next >= reply.oldestLedger) return checkReply(reply, after, contracts);
    } catch (error) {
      // One code stands for too old, too new and a broken database. Only the numbers tell them apart.
      const range = error instanceof Fault && /ledger range: (\d+) - (\d+)/.exec(error.message);
      if (!range) throw error;
      const window = { oldest: Number(range[1]), latest: Number(range[2]) };
      endpoint.window = window;
      if (window.latest < (isBounded ? next : ledger))
        throw new Fault("behind", `it lags at ledger ${window.latest}, and we need ${next}`);
      if (narrowed && window.latest === ledger) narrowed = false;
      else if (window.oldest <= oldest) throw error;
    }
  }
}
