import { mapKeys, mapValues, snakeCase } from "es-toolkit";
import { asQuantity } from "./accounts.ts";

export type Side = "buy" | "sell";

export interface OrderRequest {
  account: string;
  market: string;
  side: Side;
  tif: "gtc" | "ioc" | "fok";
  size: bigint;
  /** None for a market order. */
  price?: bigint;
  reduceOnly?: boolean;
  postOnly?: boolean;
  clientOrderId?: string;
  tpTriggerPrice?: bigint;
  tpLimitPrice?: bigint;
  tpSize?: bigint;
  slTriggerPrice?: bigint;
  slLimitPrice?: bigint;
  slSize?: bigint;
}

export interface Order extends OrderRequest {
  orderId: string;
  kind: "limit" | "market";
  filledSize: bigint;
  status: string;
  reason?: string;
}

export interface Trigger {
  triggerId: string;
  account: string;
  market: string;
  kind: "tp" | "sl";
  side: Side;
  direction: "above" | "below";
  triggerPrice: bigint;
  size?: bigint;
  limitPrice?: bigint;
  parentOrderId: string;
  status: string;
  reason?: string;
  markPrice?: bigint;
  firedSize?: bigint;
  firedLimit?: bigint;
  firedOrderId?: string;
}

export const opposite = (side: Side): Side => (side === "buy" ? "sell" : "buy");

export const signed = (side: Side, size: bigint): bigint => (side === "buy" ? size : -size);

export const smaller = (a: bigint, b: bigint): bigint => (a - b < 0n ? a : b);

export const unfilled = ({ size, filledSize }: Order): bigint => size - filledSize;

/** With its prices and sizes as decimal strings. */
export const described = (thing: object): Record<string, unknown> =>
  mapValues(thing as Record<string, unknown>, (value) => (typeof value === "bigint" ? asQuantity(value) : value));

export const asPayload = (thing: object): object => mapKeys(described(thing), (_, key) => snakeCase(key));
