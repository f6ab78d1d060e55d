import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import * as kit from "../../../src/kit.ts";
import { bank, type Payment } from "./own-source.ts";

export const payees = sqliteTable("payees", { name: text().primaryKey(), cents: integer().notNull() }, (table) => [
  index("payees_by_cents").on(table.cents),
]);

export const projection: kit.Projection<Payment> = {
  version: 1,
  tables: [payees],
  async project(events, rows) {
    const totals = rows.table(payees);
    for (const { payee } of events) totals.want({ name: payee });
    await rows.load();

    for (const event of events) {
      if (event.cents <= 0) throw new kit.EventError(event, `Payment ${event.seq} has no amount.`);
      const before = totals.get({ name: event.payee })?.cents ?? 0;
      totals.put({ name: event.payee, cents: before + event.cents });
    }
  },
};

export const source = kit.defineStream({ ...bank, projection });
