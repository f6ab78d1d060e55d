// The small JSON files that commands leave for each other in a state folder.
import { readFileSync, renameSync, writeFileSync } from "node:fs";

/** Null if there is none, or a power cut has left it unreadable. */
export function readNote<Note>(file: string): Note | null {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return null;
  }
}

/** Nobody sees it half written, and no other user sees it at all: it may hold a token. */
export function writeNote(file: string, note: object): void {
  writeFileSync(`${file}.new`, JSON.stringify(note), { mode: 0o600 });
  renameSync(`${file}.new`, file);
}
