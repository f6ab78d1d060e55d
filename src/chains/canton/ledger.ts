import type { Budget } from "../../core/meter.ts";
import type { Database } from "../../store/database.ts";
import type { ContractTable } from "./columns.ts";
import type { Participant } from "./participant.ts";
import type { Templates } from "./templates.ts";

/** What reading, chores and audits all work with, during one step. */
export interface Ledger {
  db: Database;
  budget: Budget;
  participant: Participant;
  templates: Templates;
  /** Those that no template fills at present too. */
  tables: readonly ContractTable[];
  /** What the config's party and templates, and its mapping, come to. */
  digests: { scope: string; mapping: string };
}

/** How many stored events or rows a piece of work takes. */
export const rowsAtOnce = ({ bytes }: Budget): number => Math.min(2_000, Math.ceil(bytes / 8_000));
