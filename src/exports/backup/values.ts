// Between a store's cells and a backup's values.
import { bytesToHex, type Hex, hexToBytes } from "viem";
import type { ColumnShape } from "../../store/shape.ts";
import { encodeBigint } from "../../store/user-tables/bigint.ts";
import type { Value } from "./format.ts";

const DECIMAL = /^\s*-?\d+$/;

const isBigint = ({ type, holds }: ColumnShape): boolean => type === "text" && holds === "bigint";

export function toValue(column: ColumnShape, cell: unknown): Value {
  if (typeof cell === "string") return isBigint(column) && DECIMAL.test(cell) ? cell.trim() : cell;
  if (typeof cell === "object") return cell && bytesToHex(new Uint8Array(cell as Uint8Array));
  return Number(cell);
}

export function toCell(column: ColumnShape, value: Value): unknown {
  if (typeof value !== "string") return value;
  if (column.type === "blob") return hexToBytes(value as Hex);
  return isBigint(column) && DECIMAL.test(value) ? encodeBigint(BigInt(value)) : value;
}
