import { floorTo, MINUTE, nowSeconds } from "../../core/time.ts";
import type { ErrorCode, ServerFrame } from "./protocol.ts";

export interface Subscription {
  source: string;
  topics: readonly string[];
  /** Everything up to here has been sent. Null until the end of the feed has been read. */
  cursor: string | null;
  stage: "asked" | "confirmed" | "live";
  /** The source's revision when nothing was last left to send. */
  caughtUpAt: string | null;
  /** When freshness was last sent. */
  freshnessSentAt: number;
}

/** Travels with the socket, so it outlasts hibernation. */
interface Attachment {
  subscriptions: Subscription[];
  /** Sent, and not yet known to have been read. */
  unread: number;
  /** The `ack` that is out, and how much its return will show to have been read. */
  ack: { id: string; covers: number } | null;
  /** Since when the window has been full. */
  stalledAt: number | null;
  /** Whether the client has been told of this stall. */
  reminded?: boolean;
  frames: { minute: number; count: number };
}

export const CLOSE = { tooManyFrames: 1008, frameTooLarge: 1009, tooSlow: 4008, allowanceSpent: 4029 };

/** Any burst fills the window of a client that does answer, so it is told of a stall only after this long. */
const REMINDER_SECONDS = 5;
const MAX_STALL_SECONDS = MINUTE;

/**
 * One socket. The runtime buffers whatever is sent, without limit and without saying how much, so a client has to
 * show that it reads: what it has not been sent waits in the database, not in memory.
 */
export class Subscriber {
  /** The address that pays for it. Empty for a socket with a token, and for loopback. */
  readonly client: string;
  readonly #isSimulated: boolean;
  readonly #socket: WebSocket;
  readonly #state: Attachment;
  readonly #windowSize: () => number;

  constructor(socket: WebSocket, client: string, isSimulated: boolean, windowSize: () => number) {
    this.client = client;
    this.#isSimulated = isSimulated;
    this.#socket = socket;
    this.#windowSize = windowSize;
    const fresh = { subscriptions: [], unread: 0, ack: null, stalledAt: null, frames: { minute: 0, count: 0 } };
    this.#state = socket.deserializeAttachment() ?? fresh;
  }

  get subscriptions(): readonly Subscription[] {
    return this.#state.subscriptions;
  }

  get stalledAt(): number | null {
    return this.#state.stalledAt;
  }

  subscribe(subscription: Subscription): void {
    this.unsubscribe(subscription.source);
    this.#state.subscriptions.push(subscription);
  }

  unsubscribe(source: string): void {
    this.#state.subscriptions = this.#state.subscriptions.filter((one) => one.source !== source);
  }

  /** Counts a frame from the client, and gives how many that makes this minute. */
  countFrame(): number {
    const minute = floorTo(nowSeconds(), MINUTE);
    const { frames } = this.#state;
    this.#state.frames = { minute, count: frames.minute === minute ? frames.count + 1 : 1 };
    return this.#state.frames.count;
  }

  /** False unless it is the one that is out. */
  acknowledge(id: string): boolean {
    const state = this.#state;
    if (state.ack?.id !== id) return false;
    Object.assign(state, { unread: state.unread - state.ack.covers, ack: null, stalledAt: null, reminded: false });
    this.#countUnread(0);
    return true;
  }

  /** Tells a client that has been stalled for a while why its events have stopped, and in the end closes it. */
  enforceAck(): void {
    const { stalledAt, ack, reminded } = this.#state;
    const waited = stalledAt === null ? 0 : nowSeconds() - stalledAt;
    if (waited >= MAX_STALL_SECONDS) {
      this.close(
        CLOSE.tooSlow,
        "An ack frame was not sent back in time. Subscribe with your last cursor: nothing is lost.",
      );
    } else if (waited >= REMINDER_SECONDS && !reminded) {
      this.#state.reminded = true;
      const frame = JSON.stringify({ type: "ack", id: ack?.id });
      this.sendError("paused", `Events are paused until you send ${frame}. Send each ack frame back as it comes.`);
    }
  }

  send(frame: ServerFrame): void {
    this.sendText(JSON.stringify(frame));
  }

  sendError(code: ErrorCode, message: string, source?: string): void {
    this.send({ type: "error", source, error: { code, message } });
  }

  /** Sends a frame that is already JSON. */
  sendText(text: string): void {
    this.#write(this.#isSimulated ? `${text.slice(0, -1)},"simulated":true}` : text);
    this.#countUnread(text.length);
  }

  close(code?: number, reason?: string): void {
    this.#state.subscriptions = [];
    this.#state.stalledAt = null;
    this.save();
    this.#socket.close(code, reason);
  }

  save(): void {
    this.#socket.serializeAttachment(this.#state);
  }

  #write(text: string): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(text);
  }

  #countUnread(sent: number): void {
    const state = this.#state;
    const windowSize = this.#windowSize();
    state.unread += sent;
    if (state.unread >= windowSize) state.stalledAt ??= nowSeconds();
    if (state.ack || state.unread < windowSize / 2) return;
    // Random, so that it cannot be sent back without having been read.
    state.ack = { id: crypto.randomUUID(), covers: state.unread };
    this.#write(JSON.stringify({ type: "ack", id: state.ack.id }));
  }
}
