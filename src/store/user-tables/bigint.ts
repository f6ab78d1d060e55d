// SQLite's integers end at 64 bits, so a bigint is stored as text: its decimal digits, behind tabs and spaces that make
// the texts sort as the numbers do. SQLite, Postgres and JavaScript all skip white space when they read a number.
import { range } from "es-toolkit";

export const MIN_BIGINT = -(2n ** 255n);
export const MAX_BIGINT = 2n ** 256n - 1n;

/** In binary, with a tab for 0 and a space for 1. */
const blanks = (value: number, bits: number): string =>
  value.toString(2).padStart(bits, "0").replaceAll("0", "\t").replaceAll("1", " ");

/** By 128 plus the number of digits, or minus it for a negative number. */
const BY_LENGTH = /* @__PURE__ */ (() => range(256).map((rank) => blanks(rank, 8)))();

/** Of two negative numbers of one length, that with the greater digits comes first. */
const REVERSED_DIGITS = /* @__PURE__ */ (() => range(10).map((digit) => blanks(9 - digit, 4)))();

export function encodeBigint(value: bigint): string {
  const text = value.toString();
  if (value >= 0n) return BY_LENGTH[128 + text.length] + text;
  let prefix = BY_LENGTH[129 - text.length] as string;
  for (let index = 1; index < text.length; index++) prefix += REVERSED_DIGITS[Number(text[index])];
  return prefix + text;
}
