import { mapValues, omit, union } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { nowSeconds } from "../../core/time.ts";
import type { CycleContext } from "../../runtime/cycle.ts";
import { type DuneClient, DuneError } from "./client.ts";
import type { Catalogue, DuneLayout, DuneTable, Row } from "./layout.ts";

/** What is known of Dune's side. The coordinator keeps it, because a restore of the database does not rewind Dune. */
interface DuneState {
  /** Changes whenever the observations lose their rows. An export state of another generation is void. */
  generation: string;
  mustClear: boolean;
  /** Our tables, with the hash of each catalogue that is whole. */
  tables: Record<string, string | null>;
  /** Tables that were not there when we asked for them. If one exists now, it is ours, though the reply was lost. */
  requested: string[];
  ingestedAt: number;
}

/** The tables on Dune. Whatever could lose rows is noted before it is asked for, so a crash can only repeat work. */
export class DuneTables {
  readonly #client: DuneClient;
  readonly #layout: DuneLayout;
  readonly #memory: CycleContext["memory"];
  readonly #key: string;
  #state: DuneState;

  constructor(client: DuneClient, layout: DuneLayout, memory: CycleContext["memory"], target: string) {
    this.#client = client;
    this.#layout = layout;
    this.#memory = memory;
    this.#key = `dune:${target}`;
    const known = memory.get<DuneState & { ordered?: string[] }>(this.#key);
    const fresh = { generation: crypto.randomUUID(), mustClear: false, tables: {}, requested: [], ingestedAt: 0 };
    // The first release stored `requested` as `ordered`.
    this.#state = known ? { ...omit(known, ["ordered"]), requested: known.ordered ?? known.requested } : fresh;
    if (!known) this.#save({});
  }

  get generation(): string {
    return this.#state.generation;
  }

  /** Has the observations cleared, and everything sent again. */
  startOver(): void {
    this.#save({ generation: crypto.randomUUID(), mustClear: true });
  }

  /** Has the catalogues replaced, changed or not. */
  resendCatalogues(): void {
    this.#save({ tables: mapValues(this.#state.tables, () => null) });
  }

  /** Later for each batch, even within one second, since readers tell a correction by it. */
  nextIngestedAt(): number {
    this.#save({ ingestedAt: Math.max(nowSeconds(), this.#state.ingestedAt + 1) });
    return this.#state.ingestedAt;
  }

  /** Notices a table that was deleted on Dune, even one to which there is nothing to send. */
  async findDeleted(): Promise<void> {
    const { observations, catalogues } = this.#layout;
    const ours = [...catalogues, observations].filter(({ name }) => name in this.#state.tables);
    if (ours.length === 0) return;
    for (const table of (await this.#client.unlisted(ours)) ?? []) await this.#create(table, true);
  }

  /**
   * Creates those that we lack. Another's table may hold other series under our ids, and replacing its catalogue would
   * hide them, so only `takeOver` makes such a table ours.
   */
  async claim(tables: readonly DuneTable[], takeOver: boolean): Promise<void> {
    const lacking = tables.filter(({ name }) => !(name in this.#state.tables));
    if (lacking.length === 0) return;
    const { requested } = this.#state;
    const mayKeep = ({ name }: DuneTable) => takeOver || requested.includes(name);
    const unlisted = await this.#client.unlisted(lacking);
    const foreign = lacking.filter((table) => unlisted && !unlisted.includes(table) && !mayKeep(table));
    if (foreign.length > 0) throw this.#takenError(foreign);

    for (const table of lacking) {
      const { existed } = await this.#create(table, unlisted?.includes(table) ?? false);
      if (existed && !mayKeep(table)) throw this.#takenError([table]);
      this.#saveTable(table, null);
    }
  }

  /** Says whether that took a write. After an insert without a verdict the table is cleared again, so no row doubles. */
  async replace(catalogue: Catalogue): Promise<boolean> {
    const hash = await digest(catalogue.rows);
    if (this.#state.tables[catalogue.name] === hash) return false;
    this.#saveTable(catalogue, null);
    await this.#write(catalogue, () => this.#client.clear(catalogue));
    if (catalogue.rows.length > 0) await this.#write(catalogue, () => this.#client.insert(catalogue, catalogue.rows));
    this.#saveTable(catalogue, hash);
    return true;
  }

  async clearIfStartedOver(): Promise<void> {
    if (!this.#state.mustClear) return;
    const { observations } = this.#layout;
    await this.#write(observations, () => this.#client.clear(observations));
    this.#save({ mustClear: false });
  }

  append(rows: readonly Row[]): Promise<void> {
    const { observations } = this.#layout;
    return this.#write(observations, () => this.#client.insert(observations, rows));
  }

  /** The table counts as empty from the moment that it is asked for, unless Dune answers that it made none. */
  async #create(table: DuneTable, seemsAbsent: boolean): Promise<{ existed: boolean }> {
    const before = this.#state;
    const losesRows = table === this.#layout.observations && table.name in before.tables;
    this.#save({
      tables: omit(before.tables, [table.name]),
      ...(losesRows && { generation: crypto.randomUUID() }),
      ...(seemsAbsent && { requested: union(before.requested, [table.name]) }),
    });
    try {
      const { existed } = await this.#client.create(table);
      if (existed) this.#save(before);
      else this.#saveTable(table, null);
      return { existed };
    } catch (error) {
      if (error instanceof DuneError && !error.isInDoubt) this.#save(before);
      throw error;
    }
  }

  async #write(table: DuneTable, request: () => Promise<void>): Promise<void> {
    try {
      await request();
    } catch (error) {
      if (error instanceof DuneError && error.status === 404) await this.#create(table, true);
      throw error;
    }
  }

  #takenError(tables: readonly DuneTable[]): Error {
    return new Error(
      `Dune already has ${tables.map((table) => this.#client.nameOf(table)).join(", ")}, which this deployment did ` +
        "not create, so nothing was sent. Set another DUNE_TABLE_PREFIX to keep what is there, or run " +
        "`tidemark export dune --full` to replace it.",
    );
  }

  #saveTable({ name }: DuneTable, hash: string | null): void {
    const { tables, requested } = this.#state;
    this.#save({ tables: { ...tables, [name]: hash }, requested: requested.filter((other) => other !== name) });
  }

  #save(changes: Partial<DuneState>): void {
    this.#state = { ...this.#state, ...changes };
    this.#memory.put(this.#key, this.#state);
  }
}
