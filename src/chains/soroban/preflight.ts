import { z } from "zod";
import { readUrls, type Variables } from "../../core/settings.ts";
import { send } from "../../net/http.ts";

const TIMEOUT_SECONDS = 3;

const healthReply = z.object({ result: z.object({ oldestLedger: z.int() }) });

async function fetchOldestLedger(url: string): Promise<number> {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "getHealth" });
  const headers = { "content-type": "application/json" };
  const { text } = await send(url, { body, headers, timeoutSeconds: TIMEOUT_SECONDS });
  return healthReply.parse(JSON.parse(text)).result.oldestLedger;
}

/** Says that a first sync will halt, if no archive is set and the nodes have dropped the start ledger. */
export async function warnOfMissingArchive(
  { startLedger, rpcUrlsVar, archiveUrlsVar }: { startLedger: number; rpcUrlsVar: string; archiveUrlsVar: string },
  env: Variables,
): Promise<string | undefined> {
  if (readUrls(archiveUrlsVar, env).length > 0) return undefined;
  const replies = await Promise.allSettled(readUrls(rpcUrlsVar, env).map(fetchOldestLedger));
  const oldest = Math.min(...replies.flatMap((reply) => (reply.status === "fulfilled" ? [reply.value] : [])));
  if (oldest <= startLedger) return undefined;
  const cause = Number.isFinite(oldest)
    ? `The nodes keep ledgers from ${oldest} on, so a first sync from startLedger ${startLedger} will halt.`
    : `Nodes keep about seven days, and a first sync will halt if startLedger ${startLedger} is older.`;
  return `${cause} Set ${archiveUrlsVar}, or give up the older history with \`tidemark bootstrap\`.`;
}
