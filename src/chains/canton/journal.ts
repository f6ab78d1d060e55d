import { getTableName } from "drizzle-orm";
import { HaltError } from "../../core/errors.ts";
import type { Database } from "../../store/database.ts";
import { upsert, type Write } from "../../store/write.ts";
import type { ContractRow } from "./columns.ts";
import { findRows, RowChanges } from "./rows.ts";
import { type LedgerEvent, ledgerEvents } from "./schema.ts";
import type { Templates } from "./templates.ts";
import { type ContractEvent, isCreated, type Update } from "./wire.ts";

type Fate = Pick<ContractRow, "status" | "archivedAt">;

/** Numbers the events that are news, and turns them into rows. */
export class Journal {
  readonly #templates: Templates;
  readonly #fates: Map<string, Fate>;
  readonly #changes: RowChanges;
  readonly #events: LedgerEvent[] = [];
  /** Of the last event. */
  number: number;

  constructor(templates: Templates, number: number, fates = new Map<string, Fate>()) {
    this.#templates = templates;
    this.#fates = fates;
    this.#changes = new RowChanges(templates);
    this.number = number;
  }

  /** One that knows what is stored of the contracts that these events name. */
  static async for(db: Database, templates: Templates, number: number, events: readonly ContractEvent[]) {
    return new Journal(templates, number, await findRows(db, templates, events, true));
  }

  isActive(contractId: string): boolean {
    return this.#fates.get(contractId)?.status === "active";
  }

  /** Throws a `HaltError` if the update cannot be stored, and the journal is then of no use. */
  takeUpdate({ offset, updateId, effectiveAt, events }: Update): void {
    for (const event of events) {
      if (!this.#templates.of(event)) continue;
      const fate = this.#fates.get(event.contractId);
      if (isCreated(event)) {
        // Moving between synchronizers shows a contract again. An archive without a time was only inferred.
        if (!fate || (fate.status === "archived" && fate.archivedAt === null)) this.take(event, offset, updateId);
      } else if (!fate) {
        throw new HaltError(
          `Offset ${offset} archives a contract that was never seen, so part of the ledger is missing here. ` +
            "Reread, or bootstrap from the active contracts.",
        );
      } else if (fate.status === "active") this.take(event, offset, updateId, effectiveAt);
    }
  }

  take(event: ContractEvent, offset: number, updateId: string | null, archivedAt: string | null = null): void {
    const template = this.#templates.of(event);
    if (!template) return;
    const { contractId, templateId } = event;
    const [at, payload] = isCreated(event) ? [event.createdAt, event.createArgument] : [archivedAt, null];
    this.add({ offset, updateId, at, table: getTableName(template.table), contractId, templateId, payload });
  }

  add(unnumbered: Omit<LedgerEvent, "number">): void {
    const event = { number: ++this.number, ...unnumbered };
    this.#changes.add(event);
    this.#events.push(event);
    const { payload, at } = event;
    this.#fates.set(
      event.contractId,
      payload ? { status: "active", archivedAt: null } : { status: "archived", archivedAt: at },
    );
  }

  writes(): Write[] {
    return [upsert(ledgerEvents, this.#events), ...this.#changes.writes()];
  }
}

/** Journals the updates before the first that cannot be stored, and says why that one cannot. */
export async function journalOf(
  db: Database,
  templates: Templates,
  number: number,
  updates: readonly Update[],
): Promise<{ journal: Journal; taken: readonly Update[]; halt?: string }> {
  const events = updates.flatMap((update) => update.events);
  const journal = await Journal.for(db, templates, number, events);
  for (const [index, update] of updates.entries()) {
    try {
      journal.takeUpdate(update);
    } catch (error) {
      if (!(error instanceof HaltError)) throw error;
      return { ...(await journalOf(db, templates, number, updates.slice(0, index))), halt: error.message };
    }
  }
  return { journal, taken: updates };
}
