import { once } from "es-toolkit";
import { HaltError } from "../../../core/errors.ts";
import { toJson } from "../../../core/json.ts";
import { codeVersion, type Library } from "../../../runtime/code/version.ts";
import type { Host } from "../../../runtime/source.ts";
import { index, primaryKey } from "../../../store/user-tables/indexes.ts";
import { storedTable, table, tableDefinition } from "../../../store/user-tables/table.ts";
import { journalOf } from "../../../sync/append-only/journal.ts";
import { withRetain } from "../../../sync/append-only/model.ts";
import type { Projection } from "../../../sync/stream/definition.ts";
import { reconcile } from "./checks/reconcile.ts";
import type { EventsConfig } from "./config.ts";
import { EVENT_ORDER, eventTables } from "./event-tables.ts";
import { factory } from "./factory.ts";
import { HandlerBatch, type HandlerMemory } from "./handlers/batch.ts";
import { BlockCaller } from "./handlers/block-caller.ts";
import { type Delivery, prepareDeliveries, type Undecoded } from "./handlers/deliveries.ts";
import { rulesAmong } from "./handlers/row-rules.ts";
import type { RawLog } from "./model.ts";
import { sharedRpc } from "./rpc.ts";
import { seriesRecipes } from "./series/coverage.ts";
import { BatchSums, sumsTable } from "./series/sums.ts";
import { subscriptionVersion } from "./subscriptions.ts";
import { countUndecoded, undecodedTable } from "./undecoded.ts";

/** The handlers' code, with all that it reaches. */
function handlersVersion({ handlers, contracts }: EventsConfig, host: Host, callers: Library): unknown {
  const library = { factory, index, primaryKey, reconcile, table, ...callers };

  return handlers && codeVersion(handlers, host, { property: "on", library, given: { contracts: toJson(contracts) } });
}

/** What the sums are made by. Decimals and labels are applied on reading. */
async function seriesVersion({ series }: EventsConfig, host: Host, callers: Library): Promise<unknown> {
  const values = Object.fromEntries(series.flatMap(({ id, value }) => (value ? [[id, value]] : [])));
  return codeVersion(values, host, { property: "series", library: { factory, ...callers }, given: {} });
}

/** Leaves out the events that only a series wants. */
function* handled({ handlers }: EventsConfig, parts: Iterable<Delivery[]>): Generator<Delivery[]> {
  for (const part of parts) yield part.filter(({ subscription }) => handlers?.[subscription.name]);
}

/**
 * Its source has to list `callTable` among its further tables.
 *
 * @param callers The public functions that lead here, which are no part of the handlers' code.
 */
export function eventsProjection(config: EventsConfig, callers: Library): Projection<RawLog> {
  const automatic = config.handlers ? null : eventTables(config.id, config.subscriptions);
  const declared = automatic?.tables ?? config.tables;
  const order = automatic ? EVENT_ORDER : { journal: journalOf(config.id) };
  const hasSeries = config.series.length > 0;
  // The Worker loads its config for every request that finds it cold, and most of those project nothing.
  const prepared = once(() => ({ deliver: prepareDeliveries(config), rules: rulesAmong(config.tables) }));
  const memories = new WeakMap<Host, HandlerMemory>();

  function memoryFor(host: Host): HandlerMemory {
    const memory = memories.get(host) ?? {
      rows: { patterns: new Map(), large: new Set() },
      calls: { patterns: new Map(), recent: new Map(), caller: once(() => new BlockCaller(sharedRpc(host, config))) },
    };
    memories.set(host, memory);
    return memory;
  }

  return {
    version: async (host: Host) => [
      config.subscriptions.map(subscriptionVersion),
      await handlersVersion(config, host, callers),
      ...(hasSeries ? [await seriesVersion(config, host, callers)] : []),
    ],
    appendOnly: withRetain(
      declared.map((table) => ({ name: tableDefinition(table).name, table: storedTable(table, config.id), order })),
      config.retain,
    ),
    outputs: () => seriesRecipes(config),
    tables: [
      ...declared.map((table) => storedTable(table, config.id)),
      undecodedTable(config.id),
      ...(config.tables.length > 0 ? [journalOf(config.id)] : []),
      ...(hasSeries ? [sumsTable(config.id)] : []),
    ],

    async project(logs, cache, context) {
      const { deliver, rules } = prepared();
      const memory = memoryFor(context.host);
      if (memory.late) throw new HaltError(memory.late);

      const undecoded: Undecoded[] = [];
      const sums = hasSeries ? new BatchSums(config) : null;
      const delivered = deliver(logs, undecoded);
      const parts = sums?.adding(delivered) ?? delivered;
      automatic?.write(parts, cache, undecoded);
      const applied = automatic
        ? logs.length
        : await new HandlerBatch(config, rules, memory, { logs, cache, context }).run(
            sums ? handled(config, parts) : parts,
          );
      await sums?.store(cache, applied, context);
      await countUndecoded(
        config.id,
        cache,
        undecoded.filter(({ blockStart }) => blockStart < applied),
      );
      return applied;
    },
  };
}
