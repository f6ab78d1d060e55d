import { getTableName } from "drizzle-orm";
import { HaltError } from "../../core/errors.ts";
import type { RowCache } from "../../store/row-cache.ts";
import { EventError } from "../../sync/stream/errors.ts";
import type { ContractRow, ContractTable } from "./columns.ts";
import type { LedgerEvent } from "./schema.ts";
import { fieldsOf, type Template, type Templates } from "./templates.ts";
import { type ContractEvent, type Created, isCreated, type Update } from "./wire.ts";

/** A contract that is created again after a bootstrap gets a new number, so rows are found by their id. */
const contractsIn = (rows: RowCache, table: ContractTable) => rows.table(table, ["contractId"]);

/** The event as the log keeps it, or none for a template that no table takes. The engine gives it its number. */
export function toLedgerEvents(
  templates: Templates,
  { events, offset, updateId, effectiveAt }: Omit<Update, "recordTime">,
): LedgerEvent[] {
  return events.flatMap((event: ContractEvent) => {
    const template = templates.of(event);
    if (!template) return [];
    const { contractId, templateId } = event;
    const [at, payload] = isCreated(event) ? [event.createdAt, event.createArgument] : [effectiveAt, null];
    return { number: 0, offset, updateId, at, table: getTableName(template.table), contractId, templateId, payload };
  });
}

/** The contracts of a snapshot, as the events that created them. */
export function toCreations(templates: Templates, contracts: readonly Created[]): LedgerEvent[] {
  return contracts.flatMap((contract) =>
    toLedgerEvents(templates, { events: [contract], offset: contract.offset, updateId: null, effectiveAt: null }),
  );
}

/** Loads the rows of the contracts that the events name, in one query, and gives what finds them. */
export async function loadContracts(templates: Templates, events: readonly LedgerEvent[], rows: RowCache) {
  const tableFor = (event: LedgerEvent) => {
    const template = templates.ofTable(event.table);
    return template && contractsIn(rows, template.table);
  };
  for (const event of events) tableFor(event)?.want({ contractId: event.contractId });
  await rows.load();
  return (event: LedgerEvent): ContractRow | undefined => tableFor(event)?.get({ contractId: event.contractId });
}

/** The events that are news. Moving between synchronizers shows a contract again. */
export async function admitEvents(templates: Templates, events: LedgerEvent[], rows: RowCache): Promise<LedgerEvent[]> {
  const find = await loadContracts(templates, events, rows);
  const admitted = new Map<string, Pick<ContractRow, "status" | "archivedAt">>();
  return events.filter((event) => {
    const known = admitted.get(event.contractId) ?? find(event);
    if (!known && !event.payload) {
      const problem = `Offset ${event.offset} archives a contract that was never seen, so part of the ledger is missing`;
      throw new EventError(event, `${problem} here. Reread, or bootstrap from the active contracts.`);
    }
    // An archive without a time was only inferred by a bootstrap, so the contract may well appear again.
    const mayAppear = !known || (known.status === "archived" && known.archivedAt === null);
    if (event.payload ? !mayAppear : known?.status !== "active") return false;
    admitted.set(event.contractId, { status: event.payload ? "active" : "archived", archivedAt: event.at });
    return true;
  });
}

function createdRow(template: Template, event: LedgerEvent, payload: Record<string, unknown>): ContractRow {
  const { number, contractId, templateId, offset, at } = event;
  try {
    return {
      number,
      contractId,
      templateId,
      payload,
      status: "active",
      createdOffset: offset,
      createdAt: at ?? "",
      archivedOffset: null,
      archivedAt: null,
      ...fieldsOf(template, templateId, payload),
    };
  } catch (error) {
    throw error instanceof HaltError ? new EventError(event, error.message) : error;
  }
}

export async function projectContracts(templates: Templates, events: readonly LedgerEvent[], rows: RowCache) {
  const archives = events.filter(({ payload }) => !payload);
  const find = await loadContracts(templates, archives, rows);
  for (const event of events) {
    const template = templates.ofTable(event.table);
    if (!template) continue;
    const contracts = contractsIn(rows, template.table);
    const archive = { status: "archived", archivedOffset: event.offset, archivedAt: event.at } as const;
    if (event.payload) contracts.put(createdRow(template, event, event.payload));
    else if (find(event)) contracts.update({ contractId: event.contractId }, archive);
  }
}
