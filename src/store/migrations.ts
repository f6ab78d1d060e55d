// Written by `npm run migration`.
import m0000 from "../../migrations/0000_engine.sql";
import m0001 from "../../migrations/0001_lending.sql";
import m0002 from "../../migrations/0002_exchange.sql";

/** Every file of `migrations/`, in order. The Worker carries them so that a deploy needs no second command. */
export const MIGRATIONS: Readonly<Record<string, string>> = {
  "0000_engine.sql": m0000,
  "0001_lending.sql": m0001,
  "0002_exchange.sql": m0002,
};
