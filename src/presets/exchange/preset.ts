import { z } from "zod";
import { canton } from "../../chains/canton/source.ts";
import { wal } from "../../chains/wal/source.ts";
import type { Preset } from "../../config.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { type Duration, duration, MINUTE } from "../../core/time.ts";
import { retainSchema, withRetain } from "../../sync/append-only/model.ts";
import { checkLog, checkManifests, type Engine } from "./cross-check.ts";
import { engineProjection, FILLS } from "./engine/projection.ts";
import { LEDGER_TABLES, type TablesConfig, tablesSchema } from "./ledger/mapping.ts";
import { LISTS } from "./lists.ts";

export interface ExchangeOptions {
  canton?: {
    /** The lag at which `/health` fails. Default `"60s"`. */
    maxLag?: Duration;
    /** The wait between polls. Default 1,000, or 10,000 on the Free plan. */
    pollMs?: number;
    /** For a ledger whose templates or fields are not the default ones. */
    tables?: TablesConfig;
  };
  engine?: {
    /** The lag at which `/health` fails. Default `"60s"`. */
    maxLag?: Duration;
    /** Sleep this long between polls. By default the source stays awake, and hears of each record at once. */
    pollMs?: number;
    /** How long fills stay in the store once they are archived. By default for good. */
    retain?: { engine_fills?: Duration };
  };
}

const POLL_HINT = "expected whole milliseconds, 50 or more";

const pace = { maxLag: duration.default(MINUTE), pollMs: z.int(POLL_HINT).min(50, POLL_HINT).optional() };

const schema = z.strictObject({
  canton: z.strictObject({ ...pace, tables: tablesSchema }).prefault({}),
  engine: z.strictObject({ ...pace, retain: retainSchema }).prefault({}),
});

/**
 * An exchange: its Canton ledger and its engine's signed log, checked against each other, under `/v1/exchange/`.
 *
 * @example
 * export default defineConfig(exchange({ engine: { maxLag: "30s" } }));
 */
export function exchange(options: ExchangeOptions = {}): Preset {
  const config = parseConfig(schema, options, "exchange()");
  const engine: Engine = wal("engine", {
    maxLagSeconds: config.engine.maxLag,
    pollMs: config.engine.pollMs,
    projection: { ...engineProjection, appendOnly: withRetain([FILLS], config.engine.retain) },
    crossCheck: (step) => checkLog(step, engine),
  });
  const sources = {
    canton: canton("canton", {
      maxLagSeconds: config.canton.maxLag,
      pollMs: config.canton.pollMs,
      templates: config.canton.tables,
      tables: LEDGER_TABLES,
      check: (step) => checkManifests(step, engine),
    }),
    engine,
  };
  return {
    sources: Object.values(sources),
    plugins: [{ page: "exchange", lists: LISTS }],
  };
}
