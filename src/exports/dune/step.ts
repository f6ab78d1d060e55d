import { digest } from "../../core/digest.ts";
import { type CycleContext, type CycleStep, isOnlyStep } from "../../runtime/cycle.ts";
import { publicSeries } from "../../sync/series/catalogue.ts";
import type { AnySeries } from "../../sync/series/model.ts";
import { SeriesReader } from "../../sync/series/reader.ts";
import type { ExportConfig } from "../plugin.ts";
import { isSetUp } from "../set-up.ts";
import { readAccount } from "./account.ts";
import { Batch } from "./batch.ts";
import { DuneClient, DuneError } from "./client.ts";
import { duneLayout } from "./config-layout.ts";
import { addPending, followLog, openExportState } from "./export-state.ts";
import type { DuneLayout } from "./layout.ts";
import { DuneTables } from "./tables.ts";

interface Checkpoint {
  startedAtMs: number;
  /** Dune has been asked which tables it still has. */
  listed: boolean;
  failuresInARow: number;
}

/** The memory that a row takes as an object and as CSV together, with a value of 78 digits. */
const BYTES_PER_ROW = 400;
/** What opening the export state takes. */
const OPENING_QUERIES = 6;
/** With fewer queries left, a batch might be sent half empty, and Dune charges a credit for it all the same. */
const MIN_QUERIES_PER_BATCH = 12;
/** A long back-fill must not keep the heartbeat and the next cycle waiting. That cycle carries on. */
const DEADLINE_MS = 20 * 60_000;

const RETRY_SECONDS = [1, 2, 4, 8];
/** Dune counts writes by the minute. */
const THROTTLED_RETRY_SECONDS = [2, 8, 30, 60];

/** How long to wait before trying again, or undefined if that would not help. */
function retryDelayMs({ status, isInDoubt, retryAfterMs }: DuneError, failures: number): number | undefined {
  const isTransient = isInDoubt || [404, 409, 429].includes(status ?? 0);
  const seconds = (status === 429 ? THROTTLED_RETRY_SECONDS : RETRY_SECONDS)[failures];
  return isTransient && seconds ? Math.min(retryAfterMs ?? seconds * 1000, 120_000) : undefined;
}

/** One alarm's worth of the export. */
class ExportAlarm {
  readonly #context: CycleContext;
  readonly #layout: DuneLayout;
  readonly #checkpoint: Checkpoint;
  readonly #untilMs: number;

  constructor(context: CycleContext, layout: DuneLayout, checkpoint: Checkpoint) {
    this.#context = context;
    this.#layout = layout;
    this.#checkpoint = checkpoint;
    this.#untilMs = Date.now() + context.budget.seconds * 1000;
  }

  /** Says whether Dune now has everything. */
  async run(series: readonly AnySeries[], first: boolean): Promise<boolean> {
    const { runtime, request, memory, budget } = this.#context;
    const { db } = runtime;
    const account = readAccount(this.#layout.prefix, runtime.env);
    const target = await digest([account.url, account.namespace, account.prefix]);
    const client = new DuneClient(account, runtime.redact);
    const tables = new DuneTables(client, this.#layout, memory, target);
    if (first && request.full) tables.startOver();
    if (first && request.full && request.catalogue !== false) tables.resendCatalogues();

    // Before Dune is asked anything: the log is trimmed after each cycle, whether Dune answers or not.
    const { state, save } = await runtime.withSchema(() => openExportState(runtime.store, target, tables.generation));
    const commits = await followLog(db, state);
    const reader = new SeriesReader(runtime, await runtime.views());
    const recipes = new Map<AnySeries, string>();
    for (const one of series) {
      recipes.set(one, await digest([this.#layout.labelsOf(one), ...(await reader.recipe(one, memory))]));
    }
    addPending(state, commits, reader, recipes);
    await save();

    await this.#prepare(tables);
    const maxRows = Math.min(request.batchSize ?? Number.POSITIVE_INFINITY, Math.ceil(budget.bytes / BYTES_PER_ROW));
    let queries = budget.queries - OPENING_QUERIES;
    while (state.generation === tables.generation) {
      if (state.pending.values().every((times) => times.length === 0)) return true;
      if (queries < MIN_QUERIES_PER_BATCH || client.requests >= budget.requests || Date.now() > this.#untilMs) break;

      const batch = new Batch(state, this.#layout, tables.nextIngestedAt());
      await batch.fill(reader, series, maxRows, queries - 1);
      queries -= batch.queries + 1;
      try {
        await this.#deliver(batch, tables);
        state.pending = batch.pending;
      } finally {
        await save();
      }
    }
    return false;
  }

  async #prepare(tables: DuneTables): Promise<void> {
    if (!this.#checkpoint.listed) await tables.findDeleted();
    this.#checkpoint.listed = true;
    const { request } = this.#context;
    const catalogues = request.catalogue === false ? [] : this.#layout.catalogues;
    await tables.claim([this.#layout.observations, ...catalogues], Boolean(request.full || this.#layout.inherits));
    for (const catalogue of catalogues) {
      if (await tables.replace(catalogue)) this.#confirmed({ catalogues: 1 });
    }
    await tables.clearIfStartedOver();
  }

  async #deliver({ rows, retracts }: Batch, tables: DuneTables): Promise<void> {
    if (retracts) {
      this.#context.runtime.log.warn("A value on Dune was read again as a failed call, so the table is filled anew");
      tables.startOver();
    } else if (rows.length > 0) {
      await tables.append(rows);
      this.#confirmed({ rows: rows.length, batches: 1 });
    }
  }

  #confirmed(counts: Record<string, number>): void {
    const { report } = this.#context;
    for (const [name, count] of Object.entries(counts)) report[name] = (report[name] ?? 0) + count;
    this.#checkpoint.failuresInARow = 0;
  }
}

/** Sends Dune what it lacks of the public series. Delivery is at least once. */
export function duneStep(config: ExportConfig): CycleStep<Checkpoint> {
  const series = publicSeries(config);
  return {
    name: "export-dune",
    skip: (runtime) => series.length === 0 || !isSetUp(runtime, "DUNE_API_KEY", "DUNE_NAMESPACE"),
    async run(context, earlier) {
      const checkpoint = earlier ?? { startedAtMs: Date.now(), listed: false, failuresInARow: 0 };
      if (!earlier) Object.assign(context.report, { rows: 0, batches: 0, catalogues: 0 });
      let waitMs: number | undefined;
      try {
        if (await new ExportAlarm(context, duneLayout(config), checkpoint).run(series, !earlier)) return undefined;
      } catch (error) {
        waitMs = error instanceof DuneError ? retryDelayMs(error, checkpoint.failuresInARow++) : undefined;
        if (waitMs === undefined) throw error;
        context.runtime.log.info("Dune will be asked again", { error: context.runtime.describe(error), waitMs });
      }
      if (isOnlyStep(context.request) || Date.now() - checkpoint.startedAtMs < DEADLINE_MS)
        return { checkpoint, waitMs };
      throw new Error(`Dune is still being filled, with ${context.report.rows} rows sent. The next cycle carries on.`);
    },
  };
}
