import { DurableObject } from "cloudflare:workers";
import pLimit from "p-limit";
import { readFlag } from "../../core/settings.ts";
import { floorTo, nowSeconds } from "../../core/time.ts";
import { setAlarm } from "../../runtime/alarm.ts";
import { type Audience, mayRead } from "../../runtime/announcer.ts";
import type { Env, Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import { AUDIENCE_HEADER, CLIENT_HEADER, TICKET_HEADER } from "./audience.ts";
import type { Feeds } from "./feeds.ts";
import { Metering } from "./metering.ts";
import { RecentPages } from "./page.ts";
import { HEARTBEAT_SECONDS } from "./protocol.ts";
import { receive } from "./requests.ts";
import { deliver } from "./round.ts";
import { Subscriber, type Subscription } from "./subscriber.ts";
import { issueTicket, redeemTicket } from "./tickets.ts";

const MAX_SOCKETS = 2_000;
const MAX_SOCKETS_PER_CLIENT = 500;
/** The bytes that all sockets together may have unread, out of the object's 128 MB. */
const SHARED_WINDOW = 32_000_000;
/** The bytes that one socket may have unread. */
const MAX_WINDOW = 1_000_000;

/** Holds one audience's sockets. It reads what it sends from the database, so that no source ever waits for it. */
export class StreamHubBase extends DurableObject<Env> {
  readonly #runtime: Runtime;
  readonly #feeds: Feeds;
  readonly #subscribers = new Map<WebSocket, Subscriber>();
  readonly #metering: Metering;
  readonly #recent = new RecentPages();
  readonly #oneAtATime = pLimit(1);
  /** The round that has yet to begin, which everyone who asks meanwhile shares. */
  #nextRound: Promise<void> | undefined;
  #alarmAtMs = Number.POSITIVE_INFINITY;
  #audience: Audience;

  constructor(ctx: DurableObjectState, runtime: Runtime, feeds: Feeds) {
    super(ctx, runtime.env);
    this.#runtime = runtime;
    this.#feeds = feeds;
    this.#metering = new Metering(runtime, this.#subscribers, () => this.#audience);
    this.#audience = ctx.storage.kv.get<Audience>("audience") ?? "anonymous";
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
    for (const socket of ctx.getWebSockets()) this.#track(socket);
  }

  issueTicket(): string {
    return issueTicket(this.ctx.storage.kv);
  }

  /** Takes a socket that the Worker has let in. A refusal is a 401 for a bad ticket, or the text of a 429. */
  override fetch({ headers }: Request): Response {
    const audience = headers.get(AUDIENCE_HEADER) as Audience;
    const client = headers.get(CLIENT_HEADER);
    const ticket = headers.get(TICKET_HEADER);
    if (ticket && !redeemTicket(this.ctx.storage.kv, ticket)) return new Response(null, { status: 401 });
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
    const readable = [...this.#feeds.values()].filter(({ source }) => mayRead(audience, source));
    const sources = readable.map(({ source, topics }) => ({ id: source.id, topics }));
    this.#track(ours).send({ type: "hello", sources });
    return new Response(null, { status: 101, webSocket: theirs });
  }

  override async webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): Promise<void> {
    const subscriber = this.#subscribers.get(socket);
    if (!subscriber || socket.readyState !== WebSocket.OPEN) return;
    const needsRound = receive(subscriber, message, this.#feeds, this.#audience);
    subscriber.save();
    this.#metering.chargeFrame(subscriber);
    await (needsRound ? this.#requestRound() : this.#metering.closeSpent([subscriber]));
  }

  override webSocketClose(socket: WebSocket): void {
    this.#subscribers.get(socket)?.close(1000);
    this.#subscribers.delete(socket);
  }

  override webSocketError(socket: WebSocket): void {
    this.webSocketClose(socket);
  }

  /** A source calls this after a commit. If the answer is false, it makes no more calls until `announceAgain`. */
  async committed(source: string): Promise<boolean> {
    const listened = this.#listensTo(source);
    this.#metering.chargeCall((subscription) => this.#follows(subscription, source));
    if (listened) await this.#requestRound();
    else if (!this.#silenced.includes(source)) this.ctx.storage.kv.put("silenced", [...this.#silenced, source]);
    return listened;
  }

  /** Sends the freshness frames, and makes up for any call of a source that was lost. */
  override async alarm(): Promise<void> {
    this.#alarmAtMs = Number.POSITIVE_INFINITY;
    this.#metering.chargeCall(() => true);
    await this.#requestRound();
  }

  /** The sources that were told that nobody listens. */
  get #silenced(): string[] {
    return this.ctx.storage.kv.get<string[]>("silenced") ?? [];
  }

  #track(socket: WebSocket): Subscriber {
    const [client = ""] = this.ctx.getTags(socket);
    const windowSize = () => Math.min(MAX_WINDOW, SHARED_WINDOW / this.#subscribers.size);
    const subscriber = new Subscriber(socket, client, readFlag(this.env.SIMULATED), windowSize);
    this.#subscribers.set(socket, subscriber);
    return subscriber;
  }

  #follows(subscription: Subscription, source: string): boolean {
    return this.#feeds.get(subscription.source)?.followed.some(({ id }) => id === source) ?? false;
  }

  #listensTo(source: string): boolean {
    return this.#subscribers
      .values()
      .some(({ subscriptions }) => subscriptions.some((one) => this.#follows(one, source)));
  }

  #requestRound(): Promise<void> {
    this.#nextRound ??= this.#oneAtATime(async () => {
      this.#nextRound = undefined;
      const more = await this.#round().catch((error: unknown) => {
        this.#runtime.log.error("The stream failed", { error: this.#runtime.describe(error) });
        return false;
      });
      await this.#setNextAlarm(more);
    });
    return this.#nextRound;
  }

  async #round(): Promise<boolean> {
    for (const subscriber of this.#subscribers.values()) subscriber.enforceAck();
    await this.#metering.closeSpent([...this.#subscribers.values()]);
    const subscribers = [...this.#subscribers.values()].filter(({ subscriptions }) => subscriptions.length > 0);
    if (subscribers.length === 0) return false;
    await this.#resumeAnnouncements();

    try {
      return await deliver(this.#metering.runtimeForRound(), this.#feeds, subscribers, this.#recent);
    } finally {
      for (const subscriber of subscribers) subscriber.save();
      await this.#metering.report();
    }
  }

  /** Runs before the round reads, so that every commit is either in that read or announced afterwards. */
  async #resumeAnnouncements(): Promise<void> {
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
  async #setNextAlarm(atOnce: boolean): Promise<void> {
    if (!this.#subscribers.values().some(({ subscriptions }) => subscriptions.length > 0)) return;
    const atMs = atOnce ? Date.now() : (floorTo(nowSeconds(), HEARTBEAT_SECONDS) + HEARTBEAT_SECONDS) * 1000;
    if (atMs >= this.#alarmAtMs && this.#alarmAtMs > Date.now()) return;
    this.#alarmAtMs = atMs;
    await setAlarm(this.ctx.storage, atMs);
  }
}
