import { isUserTable, tableDefinition } from "../../store/user-tables/table.ts";
import { defineStream, type StreamSource } from "../stream/define.ts";
import type { StreamDefinition } from "../stream/definition.ts";
import { type StreamState, tablesSchema } from "../stream/state.ts";
import { changesFeed, recordEntries, tableChanges } from "./changes.ts";

/**
 * `defineStream`, for a projection whose tables are those that `storedTable` gives. Each is a topic of `/v1/stream`.
 * The server finds them by itself, for `/v1/tables`.
 */
export function defineTableStream<Event, State extends StreamState = StreamState>(
  definition: Omit<StreamDefinition<Event, State>, "feed" | "recordChange">,
): StreamSource<Event, State> {
  const topics = definition.projection?.tables.filter(isUserTable).map((table) => tableDefinition(table).name) ?? [];
  const source = defineStream<Event, State>({
    ...definition,
    tables: [...(definition.tables ?? []), tableChanges],
    syncStatus(standard, state) {
      const status = definition.syncStatus?.(standard, state) ?? standard;
      // Readers get the tables' new shape with the deploy, before the source has had a step in which to notice it.
      const schema = tablesSchema(definition.projection);
      const isReshaped = (state.tablesVersion?.schema ?? schema) !== schema;
      return isReshaped
        ? { ...status, rebuilding: status.rebuilding ?? "A table has changed, and a rebuild is due." }
        : status;
    },
    recordChange(change, step) {
      const { writes, newest } = recordEntries(change, topics, step.number, step.state.lastChange ?? 0);
      step.state = { ...step.state, lastChange: newest };
      return writes;
    },
  });
  return { ...source, feed: changesFeed(topics) };
}
