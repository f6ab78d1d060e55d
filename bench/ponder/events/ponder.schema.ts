import { onchainTable, primaryKey } from "ponder";
import { defineTables } from "../../../test/anvil/defi-app.ts";

export const { holding, item, pool, swap } = defineTables(onchainTable, primaryKey);
