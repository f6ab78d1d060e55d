import { readFileSync } from "node:fs";
import { UsageError } from "./errors.ts";

const ENCODING_BY_MARK: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

/** A file of the user's, without its byte-order mark. Windows PowerShell's `>` writes UTF-16, and begins with one. */
export function readTextFile(file: string): string {
  const bytes = readFileSync(file);
  const encoding = ENCODING_BY_MARK[bytes.toString("hex", 0, 2)] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes("\0")) throw new UsageError(`${file} is not UTF-8 text. Save it again as UTF-8.`);
  return text;
}
