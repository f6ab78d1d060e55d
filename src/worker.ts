import { env as globalEnv } from "cloudflare:workers";
import type { Config } from "./config.ts";
import { duneStep } from "./exports/dune/step.ts";
import { catalogueFiles } from "./exports/files/catalogue.ts";
import { gridFiles } from "./exports/files/grid-files.ts";
import { publishStep } from "./exports/files/publish.ts";
import { allPlugins, publicGrids } from "./exports/plugin.ts";
import { heartbeatStep, revalidateStep } from "./exports/webhooks.ts";
import { CoordinatorBase, type CyclePlan } from "./runtime/coordinator.ts";
import { healthStep, indexStep } from "./runtime/cycle.ts";
import { type Env, Runtime } from "./runtime/runtime.ts";
import { SourceObjectBase } from "./runtime/source-object.ts";
import { ReadMeter } from "./server/anonymous/read-meter.ts";
import { createApi } from "./server/app.ts";
import { StreamHubBase } from "./server/websocket/hub.ts";
import { segmentsStep } from "./sync/grid/segments/step.ts";
import { overrideInterval } from "./sync/grid/series.ts";

export type { Env };

export function cyclePlanOf(config: Config): CyclePlan {
  const plugins = allPlugins(config);
  const publish = publishStep([
    ...catalogueFiles(config),
    ...gridFiles(publicGrids(config)),
    ...plugins.flatMap(({ files = [] }) => files),
  ]);
  const own = plugins.flatMap(({ steps = [] }) => steps);
  return {
    publish,
    steps: [...own, publish, segmentsStep, duneStep(config), revalidateStep, healthStep, heartbeatStep],
  };
}

/** Wakes every object, each whatever happens to the others. */
async function tick(runtime: Runtime): Promise<void> {
  await runtime.locateDatabase();
  const calls = [
    runtime.coordinator.tick(),
    ...runtime.sources.map((source) => runtime.objectOf(source).wake(source.id)),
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
  overrideInterval(config.sources, globalEnv);
  const plan = cyclePlanOf(config);
  const stepNames = [indexStep, ...plan.steps].map(({ name }) => name);
  const api = createApi(config, stepNames);

  const handler = {
    fetch: (request, env, context) => api.fetch(request, env, context),
    scheduled: (_, env) => tick(new Runtime(config.sources, env)),
  } satisfies ExportedHandler<Env>;

  const SourceObject: new (ctx: DurableObjectState, env: Env) => SourceObjectBase = class extends SourceObjectBase {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config.sources, env));
    }
  };

  const Coordinator: new (ctx: DurableObjectState, env: Env) => CoordinatorBase = class extends CoordinatorBase {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config.sources, env), plan);
    }
  };

  const StreamHub: new (ctx: DurableObjectState, env: Env) => StreamHubBase = class extends StreamHubBase {
    constructor(ctx: DurableObjectState, env: Env) {
      super(ctx, new Runtime(config.sources, env));
    }
  };

  return { handler, SourceObject, Coordinator, StreamHub, ReadMeter };
}
