import { defineConfig } from "../src/index.ts";
import { exchange } from "../src/presets/exchange/index.ts";

// Reads CANTON_URL, CANTON_PARTY and a token, and WAL_URL, WAL_LOG_ID, WAL_KEYS and WAL_TOKEN. With neither URL set,
// `npm start -- --config examples/exchange.config.ts` runs it on a simulated exchange.
//
// For a ledger with templates of its own, see docs/exchange.md:
//   exchange({ canton: { tables: { vaults: { template: "#custody:Custody:Account", fields: { balance: "holding.amount" } } } } })
export default defineConfig(exchange());
