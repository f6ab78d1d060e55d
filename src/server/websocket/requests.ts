import { attempt } from "es-toolkit";
import { z } from "zod";
import { nowSeconds } from "../../core/time.ts";
import { type Audience, mayRead } from "../../runtime/announcer.ts";
import { invalidRequest, unknownNames } from "../errors.ts";
import type { Feeds } from "./feeds.ts";
import type { ClientFrame } from "./protocol.ts";
import { CLOSE, type Subscriber } from "./subscriber.ts";

const MAX_FRAME_BYTES = 4_096;
const MAX_FRAMES_A_MINUTE = 120;
/** Subscriptions have to fit the 16 KB that a hibernating socket can carry. */
const MAX_SUBSCRIPTIONS = 32;

const frameSchema: z.ZodType<ClientFrame> = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("subscribe"),
    source: z.string(),
    topics: z.array(z.string()).min(1).optional(),
    // ASCII only: the cursor is stored with the socket, where other text would take two bytes a character.
    cursor: z
      .string()
      .regex(/^[ -~]{0,200}$/, "expected the `cursor` of an earlier frame")
      .nullish(),
  }),
  z.strictObject({ type: z.literal("unsubscribe"), source: z.string() }),
  z.strictObject({ type: z.literal("ack"), id: z.string() }),
]);

function subscribe(
  subscriber: Subscriber,
  { source: id, topics, cursor = null }: ClientFrame & { type: "subscribe" },
  feeds: Feeds,
  audience: Audience,
): void {
  const { source, topics: offered } = feeds.get(id) ?? {};
  const unknown = topics?.find((topic) => !offered?.includes(topic));
  const others = subscriber.subscriptions.filter((one) => one.source !== id);

  if (!source || !offered) subscriber.sendError("not_found", `There is no source ${id} here.`, id);
  else if (!mayRead(audience, source)) {
    subscriber.sendError("unauthorized", `${id} is private: open the socket with a token or a ticket.`, id);
  } else if (unknown !== undefined) {
    subscriber.sendError("not_found", `${id} has no topic ${unknown}. The choices: ${offered.join(", ")}.`, id);
  } else if (others.length >= MAX_SUBSCRIPTIONS) {
    subscriber.sendError("limit", `A socket takes ${MAX_SUBSCRIPTIONS} subscriptions.`, id);
  } else {
    const chosen = offered.filter((topic) => topics?.includes(topic) ?? true);
    subscriber.subscribe({
      source: id,
      topics: chosen,
      cursor,
      stage: "asked",
      caughtUpAt: null,
      freshnessSentAt: nowSeconds(),
    });
  }
}

/** Acts on a client's frame at once, so that frames take effect in their order. Says whether there may now be events to send. */
export function receive(
  subscriber: Subscriber,
  message: string | ArrayBuffer,
  feeds: Feeds,
  audience: Audience,
): boolean {
  if ((typeof message === "string" ? new TextEncoder().encode(message) : message).byteLength > MAX_FRAME_BYTES) {
    subscriber.close(CLOSE.frameTooLarge, `A frame may hold ${MAX_FRAME_BYTES} bytes.`);
    return false;
  }
  const [notJson, json] = attempt(() => JSON.parse(message as string));
  const { data: frame, error } = frameSchema.safeParse(json, { error: unknownNames });
  const wasStalled = subscriber.stalledAt !== null;
  if (frame?.type === "ack" && subscriber.acknowledge(frame.id)) return wasStalled;

  if (subscriber.countFrame() > MAX_FRAMES_A_MINUTE) {
    subscriber.close(CLOSE.tooManyFrames, `A client may send ${MAX_FRAMES_A_MINUTE} frames a minute.`);
  } else if (!frame) {
    subscriber.sendError("bad_frame", notJson ? "expected a JSON object, as text" : invalidRequest(error).message);
  } else if (frame.type === "subscribe") {
    subscribe(subscriber, frame, feeds, audience);
  } else if (frame.type === "unsubscribe") {
    subscriber.unsubscribe(frame.source);
    subscriber.send({ type: "unsubscribed", source: frame.source });
  }
  return frame?.type === "subscribe";
}
