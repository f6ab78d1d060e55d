import { mapValues } from "es-toolkit";
import pLimit from "p-limit";
import { WebSocketServer } from "ws";
import { PULL_PATH } from "../../chains/wal/format.ts";
import { nowMs } from "../clock.ts";
import { applyPatch, jsonReply, type SimNode, type SimReply, type SimRequest } from "../kind.ts";
import { actionsOf } from "./actions.ts";
import { OPERATOR } from "./ledger.ts";
import { CREDENTIALS, type ExchangeOptions, type ExchangeSpec, type ExchangeStats } from "./options.ts";
import { SimulatedParticipant } from "./participant.ts";
import { Venue } from "./venue.ts";
import { answerWal } from "./wal-endpoint.ts";

/** A matching engine with its signed log, a Canton participant and an OAuth provider, all under one URL. */
export async function createNode(spec: ExchangeSpec = {}): Promise<SimNode<ExchangeOptions, ExchangeStats>> {
  let options: ExchangeOptions = {};
  let stats: ExchangeStats = { requests: {}, refusals: {} };
  let ticker: NodeJS.Timeout | undefined;
  const now = () => nowMs(options.clockOffsetSeconds) * 1000;
  const tally = (counts: Record<string, number>, key: string | number) =>
    Object.assign(counts, { [key]: (counts[key] ?? 0) + 1 });

  const venue = new Venue(spec);
  const firstKey = await venue.log.useKey("k1");
  await venue.replayJournal(now());
  const participant = new SimulatedParticipant(venue.ledger, () => options);
  const sockets = new WebSocketServer({ noServer: true, handleProtocols: () => "daml.ws.auth" });
  // Signing is asynchronous, and the log has one tip.
  const inTurn = pLimit(1);

  async function answer(request: SimRequest, url: URL): Promise<SimReply> {
    const token = String(request.headers.authorization).replace("Bearer ", "");
    const forEngine = url.pathname === PULL_PATH;
    if (options.stalled === (forEngine ? "engine" : "canton")) return request.abandoned().then(() => "drop");
    if (url.pathname === "/oauth/token") return participant.grant(new URLSearchParams(await request.body()));
    if (!forEngine) return participant.answer(url, token, await request.body());
    if (token !== CREDENTIALS.walToken) return jsonReply(401, { error: "unauthorized" });
    return answerWal(venue.log, url.searchParams, options);
  }

  const actions = {
    ...actionsOf(venue, now),
    revokeTokens: () => participant.revokeTokens(),
    variables: () => ({
      CANTON_PARTY: OPERATOR,
      CANTON_TOKEN: CREDENTIALS.cantonToken,
      WAL_LOG_ID: venue.log.logId,
      WAL_KEYS: JSON.stringify([firstKey]),
      WAL_TOKEN: CREDENTIALS.walToken,
    }),
  };

  return {
    async handle(request) {
      const url = new URL(request.path, request.url);
      tally(stats.requests, url.pathname);
      const reply = await answer(request, url);
      if (reply !== "drop" && reply.status !== 200) tally(stats.refusals, reply.status);
      return reply;
    },
    upgrade(request, socket, head) {
      tally(stats.requests, "WebSocket");
      // Split without trimming, as Canton does.
      const offered = request.headers["sec-websocket-protocol"]?.split(",");
      const token = offered?.find((name) => name.startsWith("jwt.token."))?.slice("jwt.token.".length);
      sockets.handleUpgrade(request, socket, head, (opened) => participant.stream(opened, token));
    },
    set(patch) {
      options = applyPatch(options, patch);
      clearInterval(ticker);
      const tick = () => inTurn(() => venue.tick(now()));
      if (options.ticksPerSecond) ticker = setInterval(tick, 1000 / options.ticksPerSecond).unref();
    },
    stats: () => stats,
    resetStats() {
      stats = { requests: {}, refusals: {} };
    },
    actions: mapValues(actions, (action) => (input: never) => inTurn(() => action(input))),
  };
}
