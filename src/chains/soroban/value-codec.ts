// Between XDR and `Value`. The SDK reads and writes the bytes, and converts every rare type. Its own conversion of a
// whole value goes through a tree of class instances, which took half of the time.
import {
  bigIntTo128Parts,
  decodeBytes,
  encodeBytes,
  partsTo128BigInt,
  ScVal,
  type ScValWire,
} from "@stellar/stellar-sdk/xdr";
import { memoize } from "es-toolkit";
import { type MapEntry, unwrap, type Value } from "./value.ts";

const TYPE = { u32: 3, u64: 5, i128: 10, symbol: 15, vec: 16, map: 17 } as const;

function fromWire(wire: ScValWire): Value {
  switch (wire.type) {
    case TYPE.u32:
      return { u32: wire.u32 };
    case TYPE.u64:
      return { u64: String(wire.u64) };
    case TYPE.i128:
      return { i128: String(partsTo128BigInt(wire.i128, true)) };
    case TYPE.symbol:
      return { symbol: wire.sym.toJson() };
    case TYPE.vec:
      return { vec: wire.vec?.map(fromWire) ?? null };
    case TYPE.map:
      return { map: wire.map?.map(({ key, val }) => ({ key: fromWire(key), val: fromWire(val) })) ?? null };
    default:
      return ScVal.fromXdrObject(wire).toJson();
  }
}

export const decodeValue = (base64: string): Value => fromWire(ScVal.schema.decode(decodeBytes(base64, "base64")));

/** Encodes values that `decodeValue` gave. It remembers their symbols and addresses, so make one for each page. */
export function valueEncoder(): (value: Value) => string {
  const byJson = { getCacheKey: (value: Value) => JSON.stringify(value) };
  const bySdk = memoize((value: Value): ScValWire => ScVal.fromJson(value).toXdrObject(), byJson);
  const entryToWire = ({ key, val }: MapEntry) => ({ key: toWire(key), val: toWire(val) });

  function toWire(value: Value): ScValWire {
    const [type, inner] = unwrap(value);
    if (type === "u32") return { type: TYPE.u32, u32: inner as number };
    if (type === "i128") return { type: TYPE.i128, i128: bigIntTo128Parts(BigInt(inner as string), true) };
    if (type === "vec" && inner) return { type: TYPE.vec, vec: (inner as Value[]).map(toWire) };
    if (type === "map" && inner) return { type: TYPE.map, map: (inner as MapEntry[]).map(entryToWire) };
    return bySdk(value);
  }

  const toBase64 = memoize((wire: ScValWire) => encodeBytes(ScVal.schema.encode(wire), "base64") as string);
  return (value) => toBase64(toWire(value));
}
