import { readFileSync } from "node:fs";

/** What `bench/ponder.ts` asks for: the node, the blocks and the series. */
export const job = JSON.parse(readFileSync(process.env.JOB_FILE as string, "utf8"));
