// Reads a whole table through its pages, each of which is a snapshot of its own.
import type { Freshness } from "../../../core/freshness.ts";
import { type ListAnswer, MAX_LIMIT, type ReadList } from "../../data/pages.ts";
import { count, dateTime, plural } from "../../format.ts";

export type Row = Record<string, unknown>;

export interface TablePage extends ListAnswer<Row> {
  block: number | null;
  freshness: Freshness;
}

/** Each reads up to `MAX_LIMIT` rows of the database, which are billed. */
const MAX_REQUESTS = 100;

/** A reading of up to this many requests may fit between two blocks, and so is worth another try. */
const SHORT_READING = 10;
const MAX_TRIES = 3;

/** Empty if the page does not say. */
export function describeAge({ block, freshness: { through } }: TablePage): string {
  const parts = [block !== null && `block ${count(block)}`, through && dateTime(through)].filter(Boolean);
  return parts.length > 0 ? `As of ${parts.join(", ")}.` : "";
}

export interface Reading {
  read: ReadList<TablePage>;
  identify(row: Row): unknown;
  onProgress?(rows: number): void;
}

async function readOnce({ read, identify, onProgress }: Reading) {
  // By key, since a row that has changed meanwhile can turn up on a later page too.
  const rows = new Map<unknown, Row>();
  const ages = new Set<string>();
  let lacksArchived = false;
  let cursor: string | null = null;
  let requests = 0;
  do {
    onProgress?.(rows.size);
    const page: TablePage = await read(cursor, MAX_LIMIT);
    for (const row of page.items) {
      rows.delete(identify(row));
      rows.set(identify(row), row);
    }
    ages.add(describeAge(page));
    lacksArchived ||= page.archived !== undefined;
    cursor = page.next;
  } while (++requests < MAX_REQUESTS && cursor);
  return { rows: [...rows.values()], ages: [...ages], isCut: cursor !== null, lacksArchived, requests };
}

/** The rows, each once, and a `report` of what they lack. */
export async function readAll(reading: Reading) {
  let result = await readOnce(reading);
  for (let tries = 1; result.ages.length > 1 && result.requests <= SHORT_READING && tries < MAX_TRIES; tries++) {
    result = await readOnce(reading);
  }
  const { rows, ages, isCut, lacksArchived } = result;
  const sentences = [
    isCut
      ? `Saved only the first ${plural(rows.length, "row")}. Narrow the filter, or page through the API.`
      : `Saved ${plural(rows.length, "row")}.`,
    ages.length > 1
      ? "New blocks arrived meanwhile, so a row that they added or changed may be missing or old."
      : ages[0],
    lacksArchived && "Older rows are in the archive, and not in the file.",
  ];
  return { rows, isCut, report: sentences.filter(Boolean).join(" ") };
}
