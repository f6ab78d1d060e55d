import { mapValues } from "es-toolkit";
import type { CycleContext } from "../../engine/cycle.ts";
import { digest } from "../../engine/digest.ts";
import { nowSeconds } from "../../engine/time.ts";
import { type DuneClient, DuneError } from "./client.ts";
import type { Catalogue, DuneLayout, DuneTable, Row } from "./layout.ts";

/** What is known of Dune's side. The coordinator keeps it, because a restore of D1 does not rewind Dune. */
interface Known {
  /** Changes whenever the observations lose their rows. A ledger of another generation is void. */
  generation: string;
  mustClear: boolean;
  /** The tables that exist, with the hash of each catalogue that is whole. */
  tables: Record<string, string | null>;
  ingestedAt: number;
}

/** The tables on Dune. Whatever could lose rows is noted before it is asked for, so a crash can only repeat work. */
export class DuneTables {
  readonly #client: DuneClient;
  readonly #layout: DuneLayout;
  readonly #memory: CycleContext["memory"];
  readonly #key: string;
  #known: Known;

  constructor(client: DuneClient, layout: DuneLayout, memory: CycleContext["memory"], target: string) {
    this.#client = client;
    this.#layout = layout;
    this.#memory = memory;
    this.#key = `dune:${target}`;
    const known = memory.get<Known>(this.#key);
    this.#known = known ?? { generation: crypto.randomUUID(), mustClear: false, tables: {}, ingestedAt: 0 };
    if (!known) this.#note({});
  }

  get generation(): string {
    return this.#known.generation;
  }

  /** Has the observations cleared, and everything sent again. */
  startOver(): void {
    this.#note({ generation: crypto.randomUUID(), mustClear: true });
  }

  /** Has the catalogues replaced, changed or not. */
  doubtCatalogues(): void {
    this.#note({ tables: mapValues(this.#known.tables, () => null) });
  }

  /** Later for each batch, even within one second, since readers tell a correction by it. */
  nextIngestedAt(): number {
    this.#note({ ingestedAt: Math.max(nowSeconds(), this.#known.ingestedAt + 1) });
    return this.#known.ingestedAt;
  }

  /** Notices a table that was deleted on Dune, even one to which there is nothing to send. */
  async findDeleted(): Promise<void> {
    const { observations, catalogues } = this.#layout;
    const expected = [...catalogues, observations].filter(({ name }) => name in this.#known.tables);
    for (const table of await this.#client.unlisted(expected)) {
      const before = this.#known;
      this.#forget(table);
      // The list may lag, and sending all history again is dear.
      if (await this.#create(table)) this.#note(before);
    }
  }

  /** Says whether that took a write. After an insert without a verdict the table is cleared again, so no row doubles. */
  async replace(catalogue: Catalogue): Promise<boolean> {
    const hash = await digest(catalogue.rows);
    if (this.#known.tables[catalogue.name] === hash) return false;
    if (!(catalogue.name in this.#known.tables)) await this.#create(catalogue);
    this.#noteTable(catalogue, null);
    await this.#write(catalogue, () => this.#client.clear(catalogue));
    if (catalogue.rows.length > 0) await this.#write(catalogue, () => this.#client.insert(catalogue, catalogue.rows));
    this.#noteTable(catalogue, hash);
    return true;
  }

  /**
   * Makes the observations ready for rows, and says whether it took over a table with another's. Those are kept unless
   * it was told to start over, since no node may be able to give them again.
   */
  async prepare(): Promise<boolean> {
    const { observations } = this.#layout;
    const takenOver = !(observations.name in this.#known.tables) && (await this.#create(observations));
    if (!this.#known.mustClear) return takenOver;
    await this.#write(observations, () => this.#client.clear(observations));
    this.#note({ mustClear: false });
    return false;
  }

  append(rows: readonly Row[]): Promise<void> {
    const { observations } = this.#layout;
    return this.#write(observations, () => this.#client.insert(observations, rows));
  }

  async #create(table: DuneTable): Promise<boolean> {
    const { existed } = await this.#client.create(table);
    this.#noteTable(table, null);
    return existed;
  }

  async #write(table: DuneTable, request: () => Promise<void>): Promise<void> {
    try {
      await request();
    } catch (error) {
      if (error instanceof DuneError && error.status === 404) this.#forget(table);
      throw error;
    }
  }

  #forget(table: DuneTable): void {
    const { [table.name]: _, ...tables } = this.#known.tables;
    this.#note({ tables, ...(table === this.#layout.observations && { generation: crypto.randomUUID() }) });
  }

  #noteTable({ name }: DuneTable, hash: string | null): void {
    this.#note({ tables: { ...this.#known.tables, [name]: hash } });
  }

  #note(news: Partial<Known>): void {
    this.#known = { ...this.#known, ...news };
    this.#memory.put(this.#key, this.#known);
  }
}
