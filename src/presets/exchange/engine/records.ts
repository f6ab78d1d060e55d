import { z } from "zod";
import { engineFills, engineOrders, engineTriggers, SIDES } from "./schema.ts";

// The payloads of the record types that change a table. Unknown fields are ignored.

// Half a surrogate pair would not come back from the database as it went in.
const words = z.string().refine((text) => text.isWellFormed(), "expected well-formed text");

const id = words.min(1).max(255);

const TRAILING_ZEROS = /\.0+$|(?<=\.\d*[1-9])0+$/;

/** One spelling to a value, so that equal quantities are equal text. */
const trimmed = (text: string) => (text.endsWith("0") ? text.replace(TRAILING_ZEROS, "").replace(/^-0$/, "0") : text);

const POSITIVE_HINT = "expected a positive decimal string with at most 8 fraction digits";
const MONEY_HINT = "expected a decimal string with at most 16 fraction digits";

const positive = z
  .string(POSITIVE_HINT)
  .regex(/^(?=.*[1-9])(0|[1-9]\d{0,29})(\.\d{1,8})?$/, POSITIVE_HINT)
  .overwrite(trimmed);

const amount = z
  .string(MONEY_HINT)
  .regex(/^-?(0|[1-9]\d{0,29})(\.\d{1,16})?$/, MONEY_HINT)
  .overwrite(trimmed);

const side = z.enum(SIDES);

const order = z.object({
  order_id: id,
  account: id,
  market: id,
  side,
  kind: z.enum(engineOrders.kind.enumValues),
  tif: z.enum(engineOrders.tif.enumValues),
  price: positive.nullish(),
  size: positive,
  reduce_only: z.boolean(),
  post_only: z.boolean(),
  client_order_id: id.nullish(),
  tp_trigger_price: positive.nullish(),
  tp_limit_price: positive.nullish(),
  tp_size: positive.nullish(),
  sl_trigger_price: positive.nullish(),
  sl_limit_price: positive.nullish(),
  sl_size: positive.nullish(),
});

export const PAYLOADS = {
  order_accepted: order,
  order_rejected: order.extend({ reason: words }),
  order_amended: z.object({ order_id: id, price: positive.nullish(), size: positive }),
  order_closed: z.object({ order_id: id, status: z.enum(["cancelled", "expired"]), reason: words.nullish() }),
  fill: z.object({
    fill_id: id,
    market: id,
    price: positive,
    size: positive,
    taker_side: side,
    kind: z.enum(engineFills.kind.enumValues),
    taker_account: id,
    taker_order_id: id.nullish(),
    taker_fee: amount,
    maker_account: id,
    maker_order_id: id.nullish(),
    maker_fee: amount,
  }),
  trigger_placed: z.object({
    trigger_id: id,
    account: id,
    market: id,
    kind: z.enum(engineTriggers.kind.enumValues),
    side,
    direction: z.enum(engineTriggers.direction.enumValues),
    trigger_price: positive,
    size: positive.nullish(),
    limit_price: positive.nullish(),
    parent_order_id: id.nullish(),
  }),
  trigger_fired: z.object({
    trigger_id: id,
    mark_price: positive,
    fired_size: positive,
    fired_limit: positive.nullish(),
    order_id: id,
  }),
  trigger_cancelled: z.object({ trigger_id: id, reason: words.nullish() }),
  funding: z.object({ account: id, market: id, amount }),
};

export type RecordType = keyof typeof PAYLOADS;

export type Payload<Type extends RecordType> = z.output<(typeof PAYLOADS)[Type]>;

/** What an engine hands to the writer for a record that Tidemark projects. */
export type EngineEntry = { [Type in RecordType]: { type: Type; payload: Payload<Type>; ts?: number } }[RecordType];

export const isProjected = (type: string): type is RecordType => Object.hasOwn(PAYLOADS, type);
