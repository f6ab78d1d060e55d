import { getTableName } from "drizzle-orm";
import { type Database, inList } from "../../store/database.ts";
import { update, upsert, type Write } from "../../store/write.ts";
import type { ContractRow } from "./columns.ts";
import type { LedgerEvent } from "./schema.ts";
import { fieldsOf, type Templates } from "./templates.ts";
import type { ContractEvent } from "./wire.ts";

type Archive = Pick<ContractRow, "contractId" | "status" | "archivedOffset" | "archivedAt">;

/** What a run of events does to the contract tables. */
export class RowChanges {
  readonly #templates: Templates;
  readonly #tables = new Map<string, { created: Map<string, ContractRow>; archived: Archive[] }>();

  constructor(templates: Templates) {
    this.#templates = templates;
  }

  add({ number, offset, at, table, contractId, templateId, payload }: LedgerEvent): void {
    const template = this.#templates.ofTable(table);
    if (!template) return;
    const changes = this.#tables.get(table) ?? { created: new Map<string, ContractRow>(), archived: [] };
    this.#tables.set(table, changes);
    if (payload) {
      const life = {
        status: "active",
        createdOffset: offset,
        createdAt: at ?? "",
        archivedOffset: null,
        archivedAt: null,
      } as const;
      const fields = fieldsOf(template, templateId, payload);
      changes.created.set(contractId, { number, contractId, templateId, payload, ...life, ...fields });
      return;
    }
    const archive: Archive = { contractId, status: "archived", archivedOffset: offset, archivedAt: at };
    const row = changes.created.get(contractId);
    if (row) Object.assign(row, archive);
    else changes.archived.push(archive);
  }

  writes(): Write[] {
    return this.#templates.all.flatMap(({ table }) => {
      const changes = this.#tables.get(getTableName(table));
      if (!changes) return [];
      return [
        update(table, "contractId", changes.archived),
        upsert(table, changes.created.values(), { key: ["contractId"] }),
      ];
    });
  }
}

/** The stored rows of the contracts that these events name, in one query. `brief` leaves out all but their fate. */
export async function findRows(
  db: Database,
  templates: Templates,
  events: readonly ContractEvent[],
  brief = false,
): Promise<Map<string, ContractRow>> {
  const [first, ...rest] = [...Map.groupBy(events, (event) => templates.of(event))].flatMap(([template, named]) => {
    if (!template) return [];
    const { table } = template;
    const { contractId, status, archivedAt } = table;
    const query = brief ? db.select({ contractId, status, archivedAt }) : db.select();
    return [query.from(table).where(inList(contractId, new Set(named.map((event) => event.contractId))))];
  });
  const rows = first ? ((await db.batch([first, ...rest])).flat() as ContractRow[]) : [];
  return new Map(rows.map((row) => [row.contractId, row]));
}
