import { type JsonValue, ScVal } from "@stellar/stellar-sdk/xdr";

/**
 * A contract value in the JSON form of XDR (SEP-51), such as `{"vec": [{"u32": 1}, {"i128": "-5"}]}`. It keeps every
 * type and converts back to the same bytes, so it is what we store.
 */
export type Value = JsonValue;

export type MapEntry = { key: Value; val: Value };

export function unwrap(value: Value | undefined): [type: string, inner: Value] {
  if (typeof value !== "object" || value === null) return [String(value), null];
  const [type = ""] = Object.keys(value);
  return [type, (value as Record<string, Value>)[type] ?? null];
}

/** The value without its types. Integers of 64 bits and more are decimal strings, and bytes are hex. */
export function plain(value: Value): Value {
  const [type, inner] = unwrap(value);
  if (type === "vec") return ((inner ?? []) as Value[]).map(plain);
  if (type === "map") {
    const entries = (inner ?? []) as MapEntry[];
    const pairs = entries.map(({ key, val }) => [plain(key), plain(val)]);
    return entries.every(({ key }) => unwrap(key)[0] === "symbol") ? Object.fromEntries(pairs) : pairs;
  }
  if (type === "string" && String(inner).includes("\\")) return unescaped(value) ?? inner;
  return inner;
}

/** SEP-51 escapes every byte outside ASCII. Bytes that are not UTF-8 have to stay that way. */
function unescaped(value: Value): string | null {
  const parsed = ScVal.fromJson(value);
  const text = parsed.type === "scvString" ? parsed.str.asStringOrBytes() : null;
  return typeof text === "string" ? text : null;
}

export function isAddress(text: string): boolean {
  try {
    ScVal.fromJson({ address: text });
    return true;
  } catch {
    return false;
  }
}
