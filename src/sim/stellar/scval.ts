import { createHash } from "node:crypto";
import { ContractId, type JsonValue, PublicKey, ScVal } from "@stellar/stellar-sdk/xdr";

// Contract values in the JSON form of XDR, which the SDK turns into the real bytes.

export type Json = JsonValue;

export const symbol = (name: string): Json => ({ symbol: name });
export const address = (key: string): Json => ({ address: key });
export const bool = (value: boolean): Json => ({ bool: value });
export const u32 = (value: number | bigint): Json => ({ u32: Number(value) });
export const u64 = (value: number | bigint): Json => ({ u64: String(value) });
export const i128 = (value: number | bigint): Json => ({ i128: String(value) });
export const vec = (...items: Json[]): Json => ({ vec: items });
export const map = (entries: [Json, Json][]): Json => ({ map: entries.map(([key, val]) => ({ key, val })) });

/** A contract's struct is a map whose keys are symbols in byte order. */
export function struct(fields: Record<string, Json>): Json {
  const sorted = Object.entries(fields).sort(([a], [b]) => (a < b ? -1 : 1));
  return map(sorted.map(([name, value]) => [symbol(name), value]));
}

export const toXdr = (value: Json): string => ScVal.fromJson(value).toXdr("base64");

export const sha256 = (text: string): Buffer => createHash("sha256").update(text).digest();

export const contractNamed = (name: string): string => new ContractId(sha256(name)).toJson() as string;

export const accountNamed = (name: string): string =>
  PublicKey.fromXdr(Buffer.concat([Buffer.alloc(4), sha256(name)])).toJson() as string;
