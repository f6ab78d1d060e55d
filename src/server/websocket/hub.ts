import { DurableObject } from "cloudflare:workers";
import pLimit from "p-limit";
import { floorTo, nowSeconds } from "../../core/time.ts";
import { setAlarm } from "../../runtime/alarm.ts";
import { type Audience, mayRead } from "../../runtime/announcer.ts";
import type { Env, Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import { Allowance } from "../anonymous/allowance.ts";
import { MeteredRuntime, ROWS_PER_OBJECT_CALL } from "../anonymous/metered-runtime.ts";
import { AUDIENCE_HEADER, CLIENT_HEADER, feedOf } from "./audience.ts";
import { BEAT_SECONDS } from "./delivery.ts";
import { RecentPages } from "./page.ts";
import { receive } from "./requests.ts";
import { deliver } from "./round.ts";
import { CLOSE, Subscriber } from "./subscriber.ts";

const MAX_SOCKETS = 2_000;
const MAX_SOCKETS_PER_CLIENT = 500;
/** What all sockets together may have unread, of the object's 128 MB, and what one may. */
const SHARED_WINDOW = 32_000_000;
const LARGEST_WINDOW = 1_000_000;
/** As Cloudflare bills them. */
const FRAMES_PER_CALL = 20;

/** Holds one audience's sockets. It reads what it sends from D1, so that no source ever waits for it. */
export class StreamHubBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  readonly #subscribers = new Map<WebSocket, Subscriber>();
  readonly #allowance = new Allowance();
  readonly #recent = new RecentPages();
  readonly #inTurn = pLimit(1);
  /** The round that has yet to begin, which everyone who asks meanwhile shares. */
  #nextRound: Promise<void> | undefined;
  #alarmAtMs = Number.POSITIVE_INFINITY;
  #audience: Audience;

  constructor(ctx: DurableObjectState, runtime: Runtime) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#audience = ctx.storage.kv.get<Audience>("audience") ?? "anonymous";
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
    for (const socket of ctx.getWebSockets()) this.#adopt(socket);
  }

  /** Takes a socket that the Worker has let in. A refusal is the text of a 429. */
  override fetch({ headers }: Request): Response {
    const audience = headers.get(AUDIENCE_HEADER) as Audience;
    const client = headers.get(CLIENT_HEADER);
    if (this.#subscribers.size >= MAX_SOCKETS) {
      return new Response(`The stream holds ${MAX_SOCKETS} sockets, and is full.`, { status: 429 });
    }
    if (client && this.ctx.getWebSockets(client).length >= MAX_SOCKETS_PER_CLIENT) {
      return new Response(`One address may hold ${MAX_SOCKETS_PER_CLIENT} sockets without a token.`, { status: 429 });
    }
    if (this.#audience !== audience) this.ctx.storage.kv.put("audience", audience);
    this.#audience = audience;

    const { 0: theirs, 1: ours } = new WebSocketPair();
    this.ctx.acceptWebSocket(ours, client ? [client] : []);
    const readable = this.#runtime.sources.filter((source) => mayRead(audience, source));
    const sources = readable.flatMap((source) => {
      const topics = feedOf(source)?.topics;
      return topics ? [{ id: source.id, topics }] : [];
    });
    this.#adopt(ours).send({ type: "hello", sources });
    return new Response(null, { status: 101, webSocket: theirs });
  }

  override async webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): Promise<void> {
    const subscriber = this.#subscribers.get(socket);
    if (!subscriber || socket.readyState !== WebSocket.OPEN) return;
    const mayBeOwed = receive(subscriber, message, this.#runtime.sources, this.#audience);
    subscriber.save();
    this.#chargeCalls(1 / FRAMES_PER_CALL);
    await (mayBeOwed ? this.#goRound() : this.#withinAllowance());
  }

  override webSocketClose(socket: WebSocket): void {
    this.#subscribers.get(socket)?.close(1000);
    this.#subscribers.delete(socket);
  }

  override webSocketError(socket: WebSocket): void {
    this.webSocketClose(socket);
  }

  /** A source's call. Once it is told that nobody listens, it makes no more until it is asked to. */
  async committed(source: string): Promise<boolean> {
    const listened = this.#listensTo(source);
    this.#chargeCalls(1);
    if (listened) await this.#goRound();
    else if (!this.#silenced.includes(source)) this.ctx.storage.kv.put("silenced", [...this.#silenced, source]);
    return listened;
  }

  /** Sends the freshness frames, and makes up for any call of a source that was lost. */
  override async alarm(): Promise<void> {
    this.#alarmAtMs = Number.POSITIVE_INFINITY;
    this.#chargeCalls(1);
    await this.#goRound();
  }

  #chargeCalls(calls: number): void {
    if (this.#audience === "anonymous") this.#allowance.charge(calls * ROWS_PER_OBJECT_CALL);
  }

  get #silenced(): string[] {
    return this.ctx.storage.kv.get<string[]>("silenced") ?? [];
  }

  #adopt(socket: WebSocket): Subscriber {
    const subscriber = new Subscriber(socket, () => Math.min(LARGEST_WINDOW, SHARED_WINDOW / this.#subscribers.size));
    this.#subscribers.set(socket, subscriber);
    return subscriber;
  }

  #listensTo(source: string): boolean {
    return this.#subscribers.values().some(({ subscriptions }) => subscriptions.some((one) => one.source === source));
  }

  #goRound(): Promise<void> {
    this.#nextRound ??= this.#inTurn(async () => {
      this.#nextRound = undefined;
      const more = await this.#round().catch((error: unknown) => {
        this.#runtime.log.error("The stream failed", { error: this.#runtime.describe(error) });
        return false;
      });
      await this.#arm(more);
    });
    return this.#nextRound;
  }

  async #round(): Promise<boolean> {
    for (const subscriber of this.#subscribers.values()) subscriber.chaseAck();
    const subscribers = [...this.#subscribers.values()].filter(({ subscriptions }) => subscriptions.length > 0);
    if (!(await this.#withinAllowance()) || subscribers.length === 0) return false;
    await this.#unsilence();

    const trusted = this.#audience === "trusted";
    const runtime = trusted ? this.#runtime : new MeteredRuntime(this.#runtime.sources, this.env, this.#allowance);
    try {
      return await deliver(runtime, subscribers, this.#recent);
    } finally {
      for (const subscriber of subscribers) subscriber.save();
      await this.#allowance.report(this.#runtime);
    }
  }

  /** Closes every socket if not. */
  async #withinAllowance(): Promise<boolean> {
    if (this.#audience === "trusted") return true;
    await this.#allowance.report(this.#runtime);
    if ((await this.#allowance.rowsLeft(this.#runtime)) > 0) return true;
    for (const subscriber of this.#subscribers.values()) {
      subscriber.close(CLOSE.allowanceSpent, "Today's allowance for readers without a token is spent.");
    }
    return false;
  }

  /** Before the round reads, so that every commit is either in that read or announced. */
  async #unsilence(): Promise<void> {
    const wanted = this.#runtime.sources.filter(({ id }) => this.#silenced.includes(id) && this.#listensTo(id));
    const ask = async (source: Source) => {
      await this.#runtime.objectOf(source).announceAgain();
      // The subscriber may have left meanwhile, and the source been silenced anew.
      if (!this.#listensTo(source.id)) return;
      this.ctx.storage.kv.put(
        "silenced",
        this.#silenced.filter((id) => id !== source.id),
      );
    };
    await Promise.allSettled(wanted.map(ask));
  }

  /** No alarm is set without a subscriber, so an empty hub costs nothing. */
  async #arm(atOnce: boolean): Promise<void> {
    if (!this.#subscribers.values().some(({ subscriptions }) => subscriptions.length > 0)) return;
    const atMs = atOnce ? Date.now() : (floorTo(nowSeconds(), BEAT_SECONDS) + BEAT_SECONDS) * 1000;
    if (atMs >= this.#alarmAtMs && this.#alarmAtMs > Date.now()) return;
    this.#alarmAtMs = atMs;
    await setAlarm(this.ctx.storage, atMs);
  }
}
