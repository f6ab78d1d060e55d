// The small JSON files that commands leave for each other in a state folder.
import { readFileSync, renameSync, writeFileSync } from "node:fs";

/** Null if there is none, or a power cut has left it unreadable. */
export function readStateFile<Content>(file: string): Content | null {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return null;
  }
}

/** Writes atomically, and for this user's eyes only, since the file may hold a token. */
export function writeStateFile(file: string, content: object): void {
  writeFileSync(`${file}.new`, JSON.stringify(content), { mode: 0o600 });
  renameSync(`${file}.new`, file);
}
