import m0000 from "../../../migrations/0000_engine.sql";
import m0001 from "../../../migrations/0001_lending.sql";
import m0002 from "../../../migrations/0002_exchange.sql";
import m0003 from "../../../migrations/0003_lending_shares.sql";
import m0004 from "../../../migrations/0004_store.sql";

/** Every file of `migrations/`, in order. The Worker carries them so that a deploy needs no second command. */
export const MIGRATIONS: Readonly<Record<string, string>> = {
  "0000_engine.sql": m0000,
  "0001_lending.sql": m0001,
  "0002_exchange.sql": m0002,
  "0003_lending_shares.sql": m0003,
  "0004_store.sql": m0004,
};
