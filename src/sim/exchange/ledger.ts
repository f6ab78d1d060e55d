import { derive, hash, randomHex } from "../random.ts";
import { partyOf } from "./traders.ts";

export const OPERATOR = partyOf("operator");
export const SYNCHRONIZER = partyOf("global");
const OTHER_SYNCHRONIZER = partyOf("private");

export interface Contract {
  contractId: string;
  /** `#package-name:Module:Entity`. */
  template: string;
  payload: Record<string, unknown>;
  packageId: string;
  createdOffset: number;
  createdAt: string;
  archivedOffset?: number;
  /** When it left for another synchronizer, and has not arrived. */
  unassignedAt?: number;
}

export interface LedgerUpdate {
  offset: number;
  time: string;
  packageId: string;
  events: [kind: "created" | "archived" | "assigned" | "unassigned", contract: Contract][];
}

export type Draft = Pick<Contract, "template" | "payload">;

/** As Canton writes a time: with as many groups of three digits as it needs. */
export function ledgerTime(micros: number): string {
  const fraction = String(micros % 1e6)
    .padStart(6, "0")
    .replace(/(000)+$/, "");
  return `${new Date(Math.floor(micros / 1000)).toISOString().slice(0, 19)}${fraction && "."}${fraction}Z`;
}

/** One participant's view of the ledger. Its offsets have gaps, where other parties' updates would be. */
export class SimulatedLedger {
  readonly updates: LedgerUpdate[] = [];
  readonly contracts: Contract[] = [];
  readonly #seed: number;
  end = 0;
  prunedUpTo = 0;
  nowMicros = 0;
  packageVersion = 1;

  constructor(seed: number) {
    this.#seed = seed;
  }

  transact(archives: readonly Contract[], drafts: readonly Draft[]): Contract[] {
    const update = this.#open();
    for (const contract of archives) {
      contract.archivedOffset = update.offset;
      update.events.push(["archived", contract]);
    }
    const created = drafts.map((draft) => this.#create(draft, update));
    for (const contract of created) update.events.push(["created", contract]);
    return created;
  }

  unassign(contract: Contract): void {
    const update = this.#open();
    contract.unassignedAt = update.offset;
    update.events.push(["unassigned", contract]);
  }

  /** A draft stands for a contract that was made on a synchronizer that this participant does not see. */
  assign(arriving: Contract | Draft): Contract {
    const update = this.#open();
    const contract = "contractId" in arriving ? arriving : this.#create(arriving, update);
    contract.unassignedAt = undefined;
    update.events.push(["assigned", contract]);
    return contract;
  }

  /** As a restore from a backup does. */
  rollBack(offset: number): void {
    this.end = offset;
    while ((this.updates.at(-1)?.offset ?? 0) > offset) this.updates.pop();
    while ((this.contracts.at(-1)?.createdOffset ?? 0) > offset) this.contracts.pop();
    for (const contract of this.contracts)
      if ((contract.archivedOffset ?? 0) > offset) contract.archivedOffset = undefined;
  }

  activeAt(offset: number): Contract[] {
    return this.contracts.filter(
      (one) => one.createdOffset <= offset && !((one.archivedOffset ?? offset + 1) <= offset),
    );
  }

  #open(): LedgerUpdate {
    this.end += 1 + ((hash(this.#seed, this.end) >>> 0) % 3);
    const packageId = randomHex(this.packageVersion, 32);
    const update = { offset: this.end, time: ledgerTime(this.nowMicros), packageId, events: [] };
    this.updates.push(update);
    return update;
  }

  #create(draft: Draft, { offset, time, packageId }: LedgerUpdate): Contract {
    const seed = derive(hash(this.#seed, this.contracts.length), time);
    const contractId = `00${randomHex(seed, 32)}ca1112${randomHex(this.contracts.length, 32)}`;
    const contract = { ...draft, contractId, packageId, createdOffset: offset, createdAt: time };
    this.contracts.push(contract);
    return contract;
  }
}

export const REASSIGNMENT = {
  source: OTHER_SYNCHRONIZER,
  target: SYNCHRONIZER,
  submitter: OPERATOR,
  reassignmentCounter: 1,
};
