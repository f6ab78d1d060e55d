// Written by `npm run migration`.
import m0000 from "../../migrations/0000_engine.sql";

/** Every file of `migrations/`, in order. The Worker carries them so that a deploy needs no second command. */
export const MIGRATIONS: Readonly<Record<string, string>> = {
  "0000_engine.sql": m0000,
};
