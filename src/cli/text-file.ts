import { readFileSync } from "node:fs";
import { UsageError } from "./errors.ts";

/** A file of the user's, without its byte-order mark. */
export function readTextFile(file: string): string {
  const text = new TextDecoder().decode(readFileSync(file));
  if (text.includes("\0")) throw new UsageError(`${file} is not UTF-8 text. Save it again as UTF-8.`);
  return text;
}
