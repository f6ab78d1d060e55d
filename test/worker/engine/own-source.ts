import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import * as kit from "../../../src/kit.ts";

const entries = sqliteTable("log_entries", { seq: integer().primaryKey(), text: text().notNull() });
const variables = z.object({ LOG_URL: kit.httpUrl });
const reply = z.object({ head: z.int(), entries: z.array(z.object({ seq: z.int(), text: z.string() })) });

async function readAfter(url: string, cursor: number) {
  const liveAt = kit.nowSeconds();
  const { text } = await kit.send(`${url}?after=${cursor}`, { timeoutSeconds: 10 });
  const page = reply.parse(JSON.parse(text));
  if (page.entries.some(({ seq }, index) => seq !== cursor + 1 + index)) throw new kit.HaltError("The log has a gap.");
  return { ...page, cursor: cursor + page.entries.length, through: liveAt, liveAt };
}

export const log: kit.Source<kit.StreamState> = {
  id: "log",
  kind: "stream",
  identity: "log:main",
  maxLagSeconds: 60,
  endpointVariables: ["LOG_URL"],
  tables: [entries],
  checkVariables: (env) => void kit.parseVariables(variables, env),
  syncStatus: kit.streamStatus,
  applyCommand() {
    throw new kit.RefusedError("The log takes no commands.");
  },
  open: ({ env }) => ({
    step: (step) =>
      kit.follow<kit.StreamState, Awaited<ReturnType<typeof readAfter>>>(step, step.state ?? kit.emptyStream(1), {
        read: (previous, state) => readAfter(String(env.LOG_URL), (previous ?? state).cursor),
        project: async (page, state) => ({ state, writes: [kit.upsert(entries, page.entries)] }),
        costPerPage: { requests: 1, queries: 1 },
        pollMs: 5_000,
      }),
  }),
};
