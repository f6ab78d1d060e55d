import { getTableName } from "drizzle-orm";
import { z } from "zod";
import type { Protocol } from "../../chains/soroban/protocol.ts";
import {
  contractId,
  type SorobanSource,
  type StellarConfig,
  sorobanSource,
  stellarFields,
} from "../../chains/soroban/source.ts";
import type { Plugin } from "../../config.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { type Duration, duration } from "../../core/time.ts";
import { type KeyOrder, retainSchema, withRetain } from "../../sync/append-only/model.ts";
import { type BootstrapCheckpoint, bootstrap, restore, type Snapshot } from "./bootstrap.ts";
import { type Fact, readEvent } from "./events.ts";
import { lendingFeed } from "./feed.ts";
import { lendingFiles } from "./files.ts";
import { project } from "./project.ts";
import { type AuditCheckpoint, reconcile } from "./reconcile.ts";
import { accountList, accountRoute } from "./routes/accounts.ts";
import { activityList, liquidationList } from "./routes/activity.ts";
import { candidateRoute } from "./routes/candidates.ts";
import { historyList, marketList } from "./routes/markets.ts";
import {
  accounts,
  activity,
  history,
  KEYS_PER_LEDGER,
  liquidations,
  markets,
  ranking,
  shareSums,
  watch,
} from "./schema.ts";
import type { Contracts } from "./shapes.ts";
import { lendingViews } from "./views.ts";
import { LendingWatcher } from "./watcher.ts";

export interface LendingConfig extends StellarConfig, Contracts {
  /** How often prices are polled. Default `"10s"`. */
  priceInterval?: Duration;
  /** How many of the worst accounts are put to `is_liquidatable` with each poll. Default 20. */
  confirm?: number;
  /** How many unused account ids in a row a bootstrap asks for, before it checks the share sums. Default 500. */
  bootstrapIdGap?: number;
  /** How long the rows of these tables stay in the store once they are archived. By default for good. */
  retain?: Partial<Record<`lending_${"history" | "activity" | "liquidations"}`, Duration>>;
}

const schema = z
  .strictObject({
    ...stellarFields,
    controller: contractId("expected the controller's contract id"),
    pool: contractId("expected the pool's contract id, since only the pool publishes the markets' state"),
    nft: contractId("expected the position NFT's contract id, since only it tells of transfers and closed accounts"),
    priceInterval: duration.default(10),
    confirm: z.int().min(0).max(100).default(20),
    bootstrapIdGap: z.int().positive().default(500),
    retain: retainSchema,
  })
  .refine(({ controller, pool }) => pool !== controller, {
    path: ["pool"],
    error: "expected the pool, not the controller",
  })
  .refine(({ controller, pool, nft }) => nft !== controller && nft !== pool, {
    path: ["nft"],
    error: "expected the position NFT, which is a contract of its own",
  });

function lendingProtocol(
  config: z.output<typeof schema>,
): Protocol<Fact, Snapshot, BootstrapCheckpoint, AuditCheckpoint> {
  const views = lendingViews(config);
  const order: KeyOrder = { key: "key", keysPerPosition: KEYS_PER_LEDGER, time: ({ at }) => at as number };
  const { priceInterval: priceSeconds, confirm, bootstrapIdGap } = config;
  return {
    version: 1,
    tables: [markets, accounts, shareSums, history, activity, liquidations],
    appendOnly: withRetain(
      [history, activity, liquidations].map((table) => ({ name: getTableName(table), table, order })),
      config.retain,
    ),
    watcherTables: [watch, ranking],
    decode: (event) => readEvent(config, event),
    project,
    restore,
    bootstrap: (chain, checkpoint) => bootstrap(chain, views, bootstrapIdGap, checkpoint),
    audit: (chain, request, checkpoint) => reconcile(chain, views, request, checkpoint),
    watcher: (host) => new LendingWatcher(host, views, { priceSeconds, confirm }),
  };
}

/**
 * The XOXNO lending protocol on Soroban: its three contracts as one stream, and everything under `/v1/lending`.
 *
 * @example
 * lending({ network: "mainnet", startLedger: 64_140_891, controller: "CAUC…", pool: "CBXR…", nft: "CAWC…" });
 */
export function lending(input: LendingConfig): SorobanSource & Plugin {
  const config = parseConfig(schema, input, "lending()");
  const { controller, pool, nft } = config;
  const stream = sorobanSource({ ...config, contracts: [controller, pool, nft] }, lendingProtocol(config));
  const events = { ...stream, identity: `${stream.identity}:${controller}` };

  const lists = [marketList, historyList, accountList, activityList, liquidationList].map((list) => list(events.id));
  const source: SorobanSource & Plugin = {
    ...events,
    feed: lendingFeed(events),
    files: [lendingFiles(events)],
    page: "lending",
    lists: [...events.lists, ...lists],
    routes(api) {
      accountRoute(api, source);
      candidateRoute(api, source);
    },
  };
  return source;
}
