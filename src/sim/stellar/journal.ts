import { appendFileSync, existsSync, readFileSync } from "node:fs";

/** When a network was made, and which ledgers closed while it ran. With its spec, that gives the same history again. */
export function openJournal(file: string, now: number) {
  const note = (time: number) => appendFileSync(file, `${time}\n`);
  if (!existsSync(file)) note(now);
  const [madeAt = now, ...liveTimes] = readFileSync(file, "utf8").split("\n").filter(Boolean).map(Number);
  return { madeAt, liveTimes: new Set(liveTimes), note };
}
