import { partition } from "es-toolkit";
import { OutageError } from "../../core/errors.ts";
import { isoTime, nowSeconds } from "../../core/time.ts";
import { Fault } from "../../net/fault.ts";
import type { Page } from "../../sync/stream/definition.ts";
import type { StellarConnection } from "./endpoint.ts";
import { cursorLedger, isLedgerEnd, ledgerEnd, type SorobanEvent } from "./event.ts";
import { PrunedError, prunedBefore, type StellarPool } from "./failover.ts";
import { type EventBatch, getEvents } from "./get-events.ts";
import { getLedgers } from "./get-ledgers.ts";

export interface ReadOptions {
  contracts: readonly string[];
  /** How much memory the page may take. */
  bytes: number;
  /** The last ledger wanted. */
  through?: number;
  /** Leaves `getLedgers` untried. */
  eventsOnly?: boolean;
}

export const LEDGER_SECONDS = 5;
/** The age at which a node's own `getHealth` fails. */
const STALLED_SECONDS = 30;
/** The memory that a usual event takes: as text, decoded, and as rows. */
export const BYTES_PER_EVENT = 5_000;
const BYTES_PER_LEDGER = 4_000_000;
const HEADS_KEPT = 50;

/** An archive may serve only one of the two methods. The other counts as having no history, and is not retried. */
const ifServed = (read: (connection: StellarConnection) => Promise<EventBatch>) => (connection: StellarConnection) =>
  read(connection).catch((error) => {
    throw error instanceof Fault && error.kind === "unsupported" ? prunedBefore(Number.POSITIVE_INFINITY) : error;
  });

/** Reads history from wherever it still is: the nodes, then an archive's events, then an archive's ledgers. */
export class Reader {
  readonly #nodes: StellarPool;
  readonly #archives: StellarPool;
  readonly #closeTimes = new Map<number, number>();
  /** The start of the ledger that follows `after`, from a reply that ended inside it. */
  #begun: { after: number; contracts: string; events: SorobanEvent[]; cursor: string } | null = null;

  constructor(nodes: StellarPool, archives: StellarPool) {
    this.#nodes = nodes;
    this.#archives = archives;
  }

  /** Ends the endpoints' cooldowns for a new cycle, also those of the views, which share the nodes. */
  reset(): void {
    this.#nodes.reset();
    this.#archives.reset();
  }

  get hasArchive(): boolean {
    return this.#archives.endpoints.length > 0;
  }

  /** The ledgers whose events some endpoint had when it last said. */
  get window(): { oldest: number; latest: number } {
    const windows = [...this.#nodes.endpoints, ...this.#archives.endpoints].flatMap(({ window }) => window ?? []);
    return {
      oldest: Math.min(...windows.map(({ oldest }) => oldest)),
      latest: Math.max(0, ...windows.map(({ latest }) => latest)),
    };
  }

  /** Known only for ledgers that were recently seen as the head. */
  closeTime(ledger: number): number | undefined {
    return this.#closeTimes.get(ledger);
  }

  /**
   * One or more ledgers that follow `after`, unless that is the head. They are whole, so that nobody ever sees half of
   * a transaction. Throws `PrunedError` if no endpoint has the first.
   */
  async read(after: number, options: ReadOptions): Promise<Omit<Page<SorobanEvent>, "changes">> {
    const { through: last = Number.POSITIVE_INFINITY } = options;
    const contracts = options.contracts.join();
    for (;;) {
      const resumable = this.#begun?.after === after && this.#begun.contracts === contracts ? this.#begun : null;
      const begun = resumable ?? { events: [], cursor: ledgerEnd(after) };
      const { cursor, closedAt, head, live, ...batch } = await this.#fetch(after, begun.cursor, options);
      const whole = isLedgerEnd(cursor) ? cursorLedger(cursor) : cursorLedger(cursor) - 1;
      const all = batch.resumed ? [...begun.events, ...batch.events] : batch.events;
      const [done, rest] = partition(all, ({ ledger }) => ledger <= whole);
      if (!isLedgerEnd(cursor)) this.#begun = { after: whole, contracts, events: rest, cursor };
      else if (begun === this.#begun) this.#begun = null;
      if (whole === after && !isLedgerEnd(cursor)) continue;

      const events = done.filter(({ ledger }) => ledger <= last);
      const timeKnown = isLedgerEnd(cursor) && whole <= last;
      const through = (timeKnown ? closedAt : null) ?? events.at(-1)?.closedAt;
      const now = nowSeconds();
      return {
        events,
        cursor: Math.min(whole, last),
        // Whatever a node says, a ledger has closed by the time that it is read.
        through: through === undefined ? null : Math.min(through, now),
        head: live ? head.ledger : Math.max(head.ledger, this.window.latest),
        // A ledger proves the head only until the next ledger is due, since the node may have stalled after it.
        liveAt: live && head.closedAt <= now + STALLED_SECONDS ? Math.min(now, head.closedAt + LEDGER_SECONDS) : null,
      };
    }
  }

  async #fetch(after: number, cursor: string, { contracts, bytes, through, eventsOnly }: ReadOptions) {
    const count = (each: number) => Math.ceil(bytes / each);
    const events = async (connection: StellarConnection) =>
      this.#noteHead(await getEvents(connection, contracts, cursor, count(BYTES_PER_EVENT), through), cursor);
    const ledgers = (connection: StellarConnection) =>
      getLedgers(
        connection,
        contracts,
        after,
        Math.min(count(BYTES_PER_LEDGER), (through ?? Number.POSITIVE_INFINITY) - after),
      );
    const routes = [
      { via: this.#nodes, lane: "events", work: events, live: true, resumed: true },
      { via: this.#archives, lane: "events", work: ifServed(events), live: false, resumed: true },
      ...(eventsOnly
        ? []
        : [{ via: this.#archives, lane: "ledgers", work: ifServed(ledgers), live: false, resumed: false }]),
    ];

    let outage: OutageError | undefined;
    let oldest = Number.POSITIVE_INFINITY;
    for (const { via, lane, work, ...traits } of routes) {
      try {
        return { ...(await via.ask(lane, work)), ...traits };
      } catch (error) {
        if (error instanceof OutageError) outage ??= error;
        else if (error instanceof PrunedError) oldest = Math.min(oldest, error.oldest);
        else throw error;
        // An archive is no stand-in for nodes that are merely down: it cannot vouch for the head.
        if (outage && !this.#nodes.endpoints.some(({ window }) => window && window.oldest > after + 1)) break;
      }
    }
    throw outage ?? new PrunedError(oldest);
  }

  #noteHead(batch: EventBatch, cursor: string): EventBatch {
    const { ledger, closedAt } = batch.head;
    this.#closeTimes.set(ledger, closedAt);
    for (const old of [...this.#closeTimes.keys()].slice(0, -HEADS_KEPT)) this.#closeTimes.delete(old);
    // A stalled node's history is still true, so the node is passed over only when it has no later ledger.
    if (batch.cursor === cursor && Math.abs(nowSeconds() - closedAt) > STALLED_SECONDS) {
      throw new Fault("behind", `it has stalled at ledger ${ledger}, which closed at ${isoTime(closedAt)}`);
    }
    return batch;
  }
}
