import { sortBy } from "es-toolkit";
import { z } from "zod";
import type { Budget } from "../../core/meter.ts";
import { Fault } from "../../net/fault.ts";
import { urlUnder } from "../../net/http.ts";
import { jsonOf, parseReply } from "../../net/upstream.ts";
import { readError } from "./faults.ts";
import type { Authorized, Participant } from "./participant.ts";
import { activeContractsRequest, type Created, snapshotEntrySchema } from "./wire.ts";

/** How far a snapshot has been read: 3.5 gives a token, and for 3.4 it is the last contract id taken. */
export type Bookmark = { token: string } | { afterId: string };

export interface SnapshotPage {
  /** A contract that is between synchronizers may come more than once. */
  contracts: Created[];
  next: Bookmark | null;
}

const PATH = "/v2/state/active-contracts";

const BYTES_PER_CONTRACT = 2_000;

/** Close codes that mean the stream was sent to its end. */
const FINISHED = [1000, 1005];

async function streamSnapshot(
  { host, scope }: Participant,
  { connection, token }: Authorized,
  offset: number,
  take: (contract: Created) => void,
) {
  connection.spend();
  // The token goes first: the server splits the header without trimming, and would miss it after ", ".
  const protocols = [...(token ? [`jwt.token.${token}`] : []), "daml.ws.auth"];
  const socket = new WebSocket(urlUnder(connection.endpoint.url, PATH).replace(/^http/, "ws"), protocols);
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const brokeOff = () => reject(new Fault("unreachable", "its WebSocket broke off during the snapshot"));
  const timeoutMs = host.settings.RPC_TIMEOUT * 1000;
  const stallTimeoutMs = Math.min(timeoutMs, connection.stallTimeoutMs(host.settings.RPC_TIMEOUT));
  const fellSilent = () =>
    reject(
      new Fault(stallTimeoutMs < timeoutMs ? "stalled" : "timed-out", "its WebSocket fell silent during the snapshot"),
    );
  let silence = setTimeout(fellSilent, stallTimeoutMs);

  socket.addEventListener("open", () => socket.send(JSON.stringify(activeContractsRequest(scope, offset))));
  socket.addEventListener("error", brokeOff);
  socket.addEventListener("close", ({ code }) => (FINISHED.includes(code) ? resolve() : brokeOff()));
  socket.addEventListener("message", ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(fellSilent, stallTimeoutMs);
    try {
      // A failure comes as an ordinary frame, and the socket then closes as if all were well.
      const text = String(data);
      if ("code" in Object(jsonOf(text))) throw readError({ status: 0, text });
      const { contract } = parseReply(snapshotEntrySchema, text);
      if (contract) take(contract);
    } catch (error) {
      reject(error);
    }
  });
  try {
    await promise;
  } finally {
    clearTimeout(silence);
    socket.close();
  }
}

/** 3.4 cannot resume a snapshot, so each page streams all of it and keeps the lowest ids that have not been taken. */
function pageOverSocket(participant: Participant, offset: number, afterId: string, most: number) {
  const read = async (authorized: Authorized) => {
    let kept: Created[] = [];
    let more = false;
    const trim = () => {
      more ||= kept.length > most;
      kept = sortBy(kept, ["contractId"]).slice(0, most);
    };
    await streamSnapshot(participant, authorized, offset, (contract) => {
      if (contract.contractId > afterId && kept.push(contract) >= 2 * most) trim();
    });
    trim();
    return { contracts: kept, next: more ? { afterId: (kept.at(-1) as Created).contractId } : null };
  };
  return participant.request(read, { lane: "snapshot", attempts: 2 });
}

/** Some of the contracts that were active at an offset. */
export async function snapshotPage(
  participant: Participant,
  offset: number,
  from: Bookmark | null,
  budget: Budget,
): Promise<SnapshotPage> {
  if (offset === 0) return { contracts: [], next: null };
  const most = Math.ceil(budget.bytes / BYTES_PER_CONTRACT);
  if (from && "afterId" in from) return pageOverSocket(participant, offset, from.afterId, most);

  const request = activeContractsRequest(participant.scope, offset, from?.token);
  const { items, full } = await participant.list(z.array(snapshotEntrySchema), PATH, request);
  const token = items.at(-1)?.token;
  if (full && !token) return pageOverSocket(participant, offset, "", most);
  return { contracts: items.flatMap(({ contract }) => contract ?? []), next: full && token ? { token } : null };
}
