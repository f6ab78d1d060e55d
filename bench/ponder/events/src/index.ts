import { ponder } from "ponder:registry";
import schema from "ponder:schema";
import { defineHandlers } from "../../../../test/anvil/defi-app.ts";

for (const [name, handler] of Object.entries(defineHandlers(schema))) ponder.on(name, handler);
