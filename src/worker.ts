import { env as globalEnv } from "cloudflare:workers";
import type { Config } from "./config.ts";
import { clearCaches } from "./core/cache.ts";
import { alertsStep } from "./exports/alerts/api.ts";
import { watchedSources } from "./exports/alerts/config.ts";
import { CoordinatorWithAlerts } from "./exports/alerts/object.ts";
import { archiveStep } from "./exports/archive/step.ts";
import { duneStep } from "./exports/dune/step.ts";
import { catalogueFiles } from "./exports/files/catalogue.ts";
import { failuresFile } from "./exports/files/failures-file.ts";
import { publishStep } from "./exports/files/publish.ts";
import { seriesFiles } from "./exports/files/series-files.ts";
import { allPlugins, publicGrids } from "./exports/plugin.ts";
import { heartbeatStep, revalidateStep } from "./exports/webhooks.ts";
import { alertsObject } from "./runtime/alert-waker.ts";
import type { CoordinatorBase, CyclePlan } from "./runtime/coordinator.ts";
import { healthStep, indexStep } from "./runtime/cycle.ts";
import { type Env, Runtime } from "./runtime/runtime.ts";
import { SourceObjectBase } from "./runtime/source-object.ts";
import { ReadMeter } from "./server/anonymous/read-meter.ts";
import { createApi } from "./server/app.ts";
import { feedsOf } from "./server/websocket/feeds.ts";
import { StreamHubBase } from "./server/websocket/hub.ts";
import { segmentsStep } from "./sync/grid/segments/step.ts";
import { overrideInterval } from "./sync/grid/series.ts";
import { publicSeries } from "./sync/series/catalogue.ts";

export type { Env };

export function cyclePlanOf(config: Config): CyclePlan {
  const plugins = allPlugins(config);
  const publish = publishStep([
    ...catalogueFiles(config),
    ...seriesFiles(publicSeries(config)),
    ...publicGrids(config).map(failuresFile),
    ...plugins.flatMap(({ files = [] }) => files),
  ]);
  const own = plugins.flatMap(({ steps = [] }) => steps);
  const exports = [publish, segmentsStep, duneStep(config), revalidateStep];
  const alerts = alertsStep(watchedSources(config).size > 0);
  return {
    publish,
    steps: [...own, ...exports, alerts, archiveStep(config), healthStep, heartbeatStep],
  };
}

/** Wakes every object, each whatever happens to the others. */
async function tick(runtime: Runtime, hasAlerts: boolean): Promise<void> {
  await runtime.locateDatabase();
  runtime.release();
  const calls = [
    runtime.coordinator.tick(),
    ...runtime.sources.map((source) => runtime.objectOf(source).wake(source.id)),
    hasAlerts && alertsObject(runtime).wakeAlerts(),
  ];
  const failure = (await Promise.allSettled(calls)).find((result) => result.status === "rejected");
  if (failure) throw new Error(runtime.describe(failure.reason));
}

/**
 * What a Worker's entry exports: its handler, and the classes that `wrangler.toml` names.
 *
 * @example
 * const worker = createWorker(config);
 * export const { SourceObject, Coordinator, StreamHub, ReadMeter } = worker;
 * export default worker.handler;
 */
export function createWorker(config: Config) {
  clearCaches();
  overrideInterval(config.sources, globalEnv);
  const plan = cyclePlanOf(config);
  const stepNames = [indexStep, ...plan.steps].map(({ name }) => name);
  const watched = watchedSources(config);
  const api = createApi(config, stepNames);

  const feeds = feedsOf(config);

  const handler = {
    fetch: (request, env, context) => api.fetch(request, env, context),
    scheduled: (_, env) => tick(new Runtime(config, env), watched.size > 0),
  } satisfies ExportedHandler<Env>;

  const SourceObject: new (ctx: DurableObjectState, env: Env) => SourceObjectBase = class extends SourceObjectBase {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config, env), watched);
    }
  };

  const Coordinator: new (ctx: DurableObjectState, env: Env) => CoordinatorBase = class extends CoordinatorWithAlerts {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config, env), plan, config);
    }
  };

  const StreamHub: new (ctx: DurableObjectState, env: Env) => StreamHubBase = class extends StreamHubBase {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config, env), feeds);
    }
  };

  return { handler, SourceObject, Coordinator, StreamHub, ReadMeter };
}
