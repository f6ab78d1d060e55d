import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { z } from "zod";
import * as kit from "../../../src/kit.ts";

export const payments = sqliteTable("payments", {
  seq: integer().primaryKey(),
  payee: text().notNull(),
  cents: integer().notNull(),
});

export type Payment = typeof payments.$inferSelect;

const reply = z.object({
  head: z.int(),
  payments: z.array(z.object({ seq: z.int(), payee: z.string(), cents: z.int() })),
});

export const bank: kit.StreamDefinition<Payment> = {
  id: "bank",
  identity: "bank:main",
  endpointVariables: ["BANK_URLS"],
  log: { table: payments, position: "seq" },
  open(host) {
    const pool = new kit.EndpointPool(kit.readUrls("BANK_URLS", host.env), host);
    return {
      async read({ after }) {
        const liveAt = kit.nowSeconds();
        const { text } = await pool.fetch({ path: "/payments", query: { after } });
        const { head, payments: events } = kit.parseReply(reply, text);
        if (events.some(({ seq }, index) => seq !== after + 1 + index)) throw new kit.HaltError("The log has a gap.");
        return { events, cursor: after + events.length, head, through: liveAt, liveAt };
      },
    };
  },
};

export const source = kit.defineStream(bank);
