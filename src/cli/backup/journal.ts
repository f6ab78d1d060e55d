import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "es-toolkit";
import { UsageError } from "../errors.ts";
import { DATA_FOLDER, type DataFile, JOURNAL_FILE, MANIFEST_FILE, readData } from "./folder.ts";

/** What systems leave in any folder. */
const CLUTTER = /^(\..*|lost\+found|thumbs\.db|desktop\.ini)$/i;

const OWN_FILE = /^([0-9a-f]{64}|[0-9a-f-]{36}\.tmp)$/;

/** A backup overwrites nothing, least of all another backup. */
export function requireFreeFolder(folder: string): void {
  if (!existsSync(folder)) return;
  if (!statSync(folder).isDirectory()) throw new UsageError(`${folder} is a file. Give a new or an empty folder.`);
  const names = readdirSync(folder).filter((name) => !CLUTTER.test(name));
  if (names.includes(JOURNAL_FILE) || names.length === 0) return;
  const holds = names.includes(MANIFEST_FILE) ? "already holds a finished backup" : "is not empty";
  throw new UsageError(`${folder} ${holds}. Give a new or an empty folder.`);
}

/** What an unfinished backup has fetched, by the request that gave it. A line is added once its file is whole. */
export class Journal {
  readonly folder: string;
  readonly #path: string;
  readonly #entries = new Map<string, DataFile>();
  /** Those that an earlier run left, and that this one has not checked yet. */
  readonly #unchecked: Set<string>;

  constructor(folder: string) {
    requireFreeFolder(folder);
    this.folder = folder;
    this.#path = join(folder, JOURNAL_FILE);
    // It may hold private sources' data.
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // This also ends a line that was cut short.
    appendFileSync(this.#path, "\n");
    mkdirSync(join(folder, DATA_FOLDER), { recursive: true });
    rmSync(join(folder, MANIFEST_FILE), { force: true });
    for (const line of readFileSync(this.#path, "utf8").split("\n")) {
      const [, entry] = attempt(() => JSON.parse(line));
      if (entry?.request) this.#entries.set(entry.request, entry.got);
    }
    this.#unchecked = new Set(this.#entries.keys());
  }

  async find<Entry extends DataFile>(request: string): Promise<Entry | undefined> {
    const entry = this.#entries.get(request);
    if (entry && this.#unchecked.delete(request)) {
      await readData(this.folder, entry).catch(() => this.#entries.delete(request));
    }
    return this.#entries.get(request) as Entry | undefined;
  }

  add(request: string, got: DataFile): void {
    this.#entries.set(request, got);
    appendFileSync(this.#path, `${JSON.stringify({ request, got })}\n`);
  }

  /** Deletes the files that were fetched and then replaced, and the journal itself. */
  close(kept: readonly DataFile[]): void {
    const names = new Set(kept.map(({ sha256 }) => sha256));
    const data = join(this.folder, DATA_FOLDER);
    for (const name of readdirSync(data)) if (OWN_FILE.test(name) && !names.has(name)) rmSync(join(data, name));
    rmSync(this.#path);
  }
}
