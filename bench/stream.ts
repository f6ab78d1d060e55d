import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "es-toolkit";
import { WebSocket } from "ws";
import type { ServerFrame } from "../src/server/websocket/protocol.ts";
import { type ExchangeNode, variablesFor } from "../src/sim/exchange/demo.ts";
import type { Bench, Benchmark, Row } from "./support/benchmark.ts";
import { percentile, secondsFor, until } from "./support/timing.ts";
import { ADMIN_TOKEN, startWorker } from "./support/worker.ts";

const BATCHES_PER_SECOND = 10;
const RECORDS_PER_BATCH = 10;
const WARM_UP_SECONDS = 2;

/** Follows the engine, and notes how old each record is when it arrives. A record out of order is an error. */
async function subscribe(url: string, perMessageDeflate: boolean, cursor?: string) {
  const socket = new WebSocket(`${url.replace("http", "ws")}/v1/stream`, {
    headers: { Authorization: `Bearer ${ADMIN_TOKEN}` },
    perMessageDeflate,
  });
  const subscriber = { socket, start: "", seq: 0, fault: "", agesMs: [] as number[] };
  socket.addEventListener("message", ({ data }) => {
    const arrivedMs = Date.now();
    const frame: ServerFrame = JSON.parse(data as string);
    if (frame.type === "ack") socket.send(data);
    if (frame.type === "error") subscriber.fault ||= frame.error.message;
    if (frame.type === "subscribed") subscriber.start = frame.cursor;
    for (const event of frame.type === "events" ? frame.events : []) {
      const { seq, tsMicros } = event.data as { seq: number; tsMicros: number };
      if (seq !== subscriber.seq + 1) subscriber.fault ||= `Record ${seq} followed ${subscriber.seq}.`;
      subscriber.seq = seq;
      subscriber.agesMs.push(arrivedMs - tsMicros / 1000);
    }
  });
  socket.addEventListener("close", ({ code, reason }) => {
    subscriber.fault ||= `The socket was closed: ${code} ${reason}`;
  });
  await once(socket, "open");
  socket.send(JSON.stringify({ type: "subscribe", source: "engine", cursor }));
  await until(async () => subscriber.start);
  return subscriber;
}

async function expectAll(subscribers: readonly Awaited<ReturnType<typeof subscribe>>[], seq: number) {
  await until(async () => subscribers.every((subscriber) => subscriber.seq >= seq || subscriber.fault), 60);
  const faulty = subscribers.find(({ fault }) => fault);
  if (faulty) throw new Error(faulty.fault);
}

async function trade(node: ExchangeNode, seconds: number): Promise<void> {
  const startedAt = performance.now();
  for (const batch of range(seconds * BATCHES_PER_SECOND)) {
    await sleep(Math.max(0, startedAt + (batch * 1000) / BATCHES_PER_SECOND - performance.now()));
    await node.act("trade", { records: RECORDS_PER_BATCH });
  }
}

const newestSeq = async (node: ExchangeNode) => (await node.act<{ seq: number }>("books")).seq;

async function* measure({ networks, quick }: Bench, compressed: boolean): AsyncIterable<Row> {
  const [count, seconds, backlog] = quick ? [50, 3, 2_000] : [500, 20, 30_000];
  const node: ExchangeNode = await networks.mount("exchange", {});
  await using worker = await startWorker({
    config: "examples/exchange.config.ts",
    variables: await variablesFor(node),
  });
  await worker.workerd.tick();
  const subscribers = await Promise.all(range(count).map(() => subscribe(worker.url, compressed)));

  await trade(node, WARM_UP_SECONDS);
  await expectAll(subscribers, await newestSeq(node));
  for (const { agesMs } of subscribers) agesMs.length = 0;
  await trade(node, seconds);
  // Reading the books holds up the simulator, so the last records go out first.
  await sleep(500);
  await expectAll(subscribers, await newestSeq(node));
  const agesMs = subscribers.flatMap((subscriber) => subscriber.agesMs);
  const load = `${count} subscribers, ${Math.round(agesMs.length / count / seconds)} records/s, ${compressed ? "compressed" : "plain"}`;
  yield { what: `Record at the engine to subscriber, p50 (${load})`, value: percentile(agesMs, 0.5), unit: "ms" };
  yield { what: "The same, p99", value: percentile(agesMs, 0.99), unit: "ms", atMost: 250 };

  for (const { socket } of subscribers) socket.close();
  await node.act("trade", { records: backlog });
  await worker.cycle({ steps: ["index"], sources: ["engine"] });
  const seq = await newestSeq(node);
  const replay = await secondsFor(async () => {
    const late = await subscribe(worker.url, compressed, subscribers[0]?.start);
    await expectAll([late], seq);
    late.socket.close();
  });
  yield { what: "Resuming from an old cursor", value: seq / replay, unit: "records/s" };
}

export default {
  title: "WebSocket stream",
  async *run(bench) {
    yield* measure(bench, false);
    yield* measure(bench, true);
  },
} satisfies Benchmark;
