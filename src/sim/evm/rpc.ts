/** The JSON-RPC envelope. */
import type { HttpReply } from "../kind.ts";

export interface RpcCall {
  id?: number | string | null;
  method: string;
  params?: unknown[];
}

export interface RpcError {
  code: number;
  message: string;
  data?: string;
}

/** A result already serialised, as most are long hex that needs no escaping; or an error. */
export type Answer = string | RpcError;

/** Thrown by one item to fail the whole request. */
export class RequestFailure extends Error {
  readonly reply: HttpReply | "hang";

  constructor(reply: HttpReply | "hang") {
    super("The request failed as a whole.");
    this.reply = reply;
  }
}

export function hex(value: number): string {
  return `0x${value.toString(16)}`;
}

export function hexResult(digits: string): string {
  return `"0x${digits}"`;
}

export function quantity(value: number | bigint): string {
  return hexResult(value.toString(16));
}

export function envelope(id: RpcCall["id"], answer: Answer): string {
  const outcome = typeof answer === "string" ? `"result":${answer}` : `"error":${JSON.stringify(answer)}`;
  return `{"jsonrpc":"2.0","id":${JSON.stringify(id ?? null)},${outcome}}`;
}
