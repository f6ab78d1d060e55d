// Takes a backup. No store has a snapshot that outlasts a request, so each source waits while its rows are copied, and
// every page is read under the fence of its revision. The cycle waits throughout.
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { isEqual, partition, pick, sumBy, uniq, uniqBy } from "es-toolkit";
import type { Contents, ListedObject } from "../../exports/backup/format.ts";
import type { Cursor, PageRequest } from "../../exports/backup/read-rows.ts";
import type { Memory, PageReply, Survey } from "../../server/routes/backup.ts";
import type { HeldTable } from "../../store/catalogue.ts";
import type { Progress } from "../../store/progress.ts";
import type { TableShape } from "../../store/shape.ts";
import type { Client } from "../client.ts";
import { type DataFile, type Manifest, sha256, writeData, writeManifest } from "./folder.ts";
import { whileHeld } from "./hold.ts";
import { Journal } from "./journal.ts";
import { forEachAtOnce, listBucket, type OnProgress, withRetries } from "./remote.ts";

/** Something was written in spite of a hold: the hold ran out, or an operator gave a command or deployed. */
class ChangedError extends Error {}

const MAX_ATTEMPTS = 5;

interface CopiedPage extends DataFile {
  digest: string;
  rows: number;
  next: Cursor | null;
  /** The revisions at which the page was last seen to be this. */
  seenAt: string;
}

/** Sources that write to one table, in which their rows cannot be told apart, are copied together. */
function groupSources({ progress, tables }: Survey): string[][] {
  const ids = uniq([...progress.map(({ source }) => source), ...tables.flatMap(({ writers }) => writers)]);
  let groups = ids.map((id) => [id]);
  for (const { writers } of tables.filter(({ ownership, writers }) => !ownership && writers.length > 1)) {
    const [joined, others] = partition(groups, (group) => group.some((id) => writers.includes(id)));
    groups = [...others, joined.flat()];
  }
  return groups;
}

const progressOf = ({ progress }: Survey, ids: readonly string[]) =>
  progress.filter(({ source }) => ids.includes(source));

const fencesOf = (rows: readonly Progress[]) => rows.map((row) => pick(row, ["number", "source", "revision"]));

/** One attempt at a whole backup. What an earlier one fetched, and is still the same, comes from the journal. */
class BackupAttempt {
  readonly #client: Client;
  readonly #journal: Journal;
  readonly #onProgress: OnProgress;
  readonly #progress: Progress[] = [];
  readonly #shapes: TableShape[] = [];
  readonly #pages: Manifest["pages"] = [];
  /** An object stays once it has been listed under a hold, since rows that were copied then may name it. */
  readonly #objects = new Map<string, Manifest["objects"][number]>();

  constructor(client: Client, journal: Journal, onProgress: OnProgress) {
    this.#client = client;
    this.#journal = journal;
    this.#onProgress = onProgress;
  }

  async run(): Promise<Contents & Pick<Manifest, "pages" | "objects">> {
    const client = this.#client;
    await this.#survey();
    // Most objects never change, so they are fetched before anything is held.
    await forEachAtOnce(await listBucket(client), async (object) => void (await this.#copyObject(object)));

    return whileHeld(client, { sources: [], cycle: true }, async () => {
      const first = await this.#survey();
      // What the cycle and the alerts keep follows the sources' commits, so it may be older than they are, but never newer.
      const memory = await withRetries(() => client.get<Memory>("/admin/backup/memory"));
      await this.#copyTables(
        first.tables.filter(({ ownership, writers }) => !ownership && writers.length === 0),
        [],
      );
      for (const sources of groupSources(first)) {
        await whileHeld(client, { sources, cycle: false }, () => this.#copySources(sources));
      }
      // The bucket comes last, so that it has whatever was pruned from the rows.
      const isWhole = await whileHeld(client, { sources: first.configured, cycle: false }, () => this.#copyBucket());
      if (!isWhole) throw new ChangedError();

      const last = await this.#survey();
      const isStored = ({ number, source }: Progress) => progressOf(last, [source])[0]?.number === number;
      if (!isEqual(first.declarations, last.declarations) || !this.#progress.every(isStored)) throw new ChangedError();
      const pages = Map.groupBy(this.#pages, ({ table }) => table);
      const tables = uniqBy(this.#shapes, ({ name }) => name).map((shape) => ({
        shape,
        rows: sumBy(pages.get(shape.name) ?? [], ({ rows }) => rows),
      }));
      return {
        ...pick(first, ["simulated", "configured", "declarations"]),
        progress: this.#progress,
        ...memory,
        tables,
        pages: [...pages.values()].flat(),
        objects: [...this.#objects.values()],
      };
    });
  }

  #survey(): Promise<Survey> {
    return withRetries(() => this.#client.get<Survey>("/admin/backup"));
  }

  async #copySources(ids: readonly string[]): Promise<void> {
    const survey = await this.#survey();
    const progress = progressOf(survey, ids);
    const tables = survey.tables.filter(
      ({ ownership, writers }) => ownership || writers.some((id) => ids.includes(id)),
    );
    await this.#copyTables(tables, progress);
    await this.#copyBucket();
    // A source that had not started has no revision to fence by, and objects have no fence at all.
    if (!isEqual(fencesOf(progressOf(await this.#survey(), ids)), fencesOf(progress))) throw new ChangedError();
    this.#progress.push(...progress);
  }

  async #copyTables(tables: readonly HeldTable[], progress: readonly Progress[]): Promise<void> {
    this.#shapes.push(...tables.map(({ shape }) => shape));
    const fences = fencesOf(progress);
    const requests = tables
      .filter(({ hasRows }) => hasRows)
      .flatMap(({ shape, ownership }): PageRequest[] =>
        ownership
          ? fences.map(({ source, number }) => ({ shape, fences, share: { ownership, source, number } }))
          : [{ shape, fences }],
      );
    await forEachAtOnce(requests, async (request) => {
      const table = request.shape.name;
      let cursor: Cursor | undefined;
      do {
        const { sha256, size, rows, next } = await this.#copyPage({ ...request, cursor });
        if (rows > 0) this.#pages.push({ table, rows, sha256, size });
        this.#onProgress(request.shape.view ?? table, { rows, bytes: size });
        cursor = next ?? undefined;
      } while (cursor);
    });
  }

  async #copyPage(request: PageRequest): Promise<CopiedPage> {
    const { fences, ...place } = request;
    const name = sha256(JSON.stringify(place));
    const seenAt = fences.map(({ revision }) => revision).join();
    const earlier = await this.#journal.find<CopiedPage>(name);
    if (seenAt && earlier?.seenAt === seenAt) return earlier;

    const body = { ...request, known: earlier?.digest };
    const reply = await withRetries(() => this.#client.post<PageReply>("/admin/backup/rows", body));
    if (!reply) throw new ChangedError();
    const { digest, count, rows, next } = reply;
    const file = rows
      ? await writeData(this.#journal.folder, await promisify(gzip)(JSON.stringify(rows), { level: 3 }))
      : earlier;
    const page = { ...(file as DataFile), digest, rows: count, next, seenAt };
    this.#journal.add(name, page);
    return page;
  }

  /** False if an object was replaced or deleted meanwhile, which a source that is not held may do. */
  async #copyBucket(): Promise<boolean> {
    const changed = (await listBucket(this.#client)).filter(({ key, etag }) => this.#objects.get(key)?.etag !== etag);
    let isWhole = true;
    await forEachAtOnce(changed, async (object) => {
      const file = await this.#copyObject(object);
      if (file) this.#objects.set(object.key, { ...object, ...file });
      else isWhole = false;
    });
    return isWhole;
  }

  /** Undefined if the object has been replaced or deleted since it was listed. */
  async #copyObject({ key, etag }: ListedObject): Promise<DataFile | undefined> {
    const name = `${etag} ${key}`;
    const earlier = await this.#journal.find(name);
    if (earlier) return earlier;
    const content = await withRetries(() =>
      this.#client.bytes(`/admin/backup/object?${new URLSearchParams({ key, etag })}`),
    );
    if (!content) return undefined;
    const file = await writeData(this.#journal.folder, content);
    this.#journal.add(name, file);
    this.#onProgress("objects", { bytes: file.size });
    return file;
  }
}

export async function takeBackup(
  client: Client,
  folder: string,
  version: string,
  onProgress: OnProgress,
): Promise<Manifest> {
  const journal = new Journal(folder);
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const createdAt = new Date(Date.now()).toISOString();
    try {
      const manifest = await writeManifest(folder, {
        version,
        createdAt,
        ...(await new BackupAttempt(client, journal, onProgress).run()),
      });
      journal.close([...manifest.pages, ...manifest.objects]);
      return manifest;
    } catch (error) {
      if (!(error instanceof ChangedError)) throw error;
    }
  }
  throw new Error("The deployment kept changing in spite of the hold, as by commands, deploys or another backup.");
}
