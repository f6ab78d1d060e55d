import { mapValues, memoize, pickBy } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { worstMark } from "../../core/freshness.ts";
import type { Budget } from "../../core/meter.ts";
import { between, type Ranges, union } from "../../core/ranges.ts";
import { NEVER, nowSeconds } from "../../core/time.ts";
import type { CycleStep } from "../../runtime/cycle.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { commitsAfter, endOfLog, type LogCursor } from "../../store/commit-log.ts";
import type { Database } from "../../store/database.ts";
import { deleteObjects, listObjects } from "../../store/objects.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { type FileEntry, OBJECT_PREFIX, readManifest, readObject, writeManifest, writeObject } from "./bucket.ts";
import type { FileSet, Views } from "./file-set.ts";

/** A publication under way. Nothing of it is visible until the manifest is replaced. */
interface Draft {
  replaces: { etag: string; publishedAtMs: number } | null;
  cursor: LogCursor | null;
  /** By source; null when everything has to be built again. */
  changes: Record<string, Ranges> | null;
  /** The published files whose objects are intact. */
  before: Record<string, Pick<FileEntry, "object" | "recipe">>;
  /** Taken before any data is read, so that a file never claims more than it holds. */
  marks: Record<string, FileEntry["mark"]>;
  files: Record<string, FileEntry>;
}

/** Beyond this many commits, reading the tables is cheaper than reading the log. */
const MAX_COMMITS = 2_000;
/** R2 takes one write a second to a key. */
const MANIFEST_GAP_MS = 1_100;
/** What a set's build may take, as a guide to how many fit into one alarm. */
const QUERIES_PER_SET = 20;

async function viewsOf(runtime: Runtime): Promise<Views> {
  const byId = new Map((await runtime.views()).map((view) => [view.source.id, view]));
  const source = (id: string) => {
    const view = byId.get(id);
    if (!view) throw new Error(`A published file needs the source ${id}, which is not in the config.`);
    return view;
  };
  return { source, grid: memoize((id: string) => new GridView(runtime.db, source(id))) };
}

async function changesSince(db: Database, cursor: LogCursor | null): Promise<Draft["changes"]> {
  const commits = cursor && (await commitsAfter(db, cursor, MAX_COMMITS));
  if (!commits || commits.length === MAX_COMMITS) return null;
  const bySource = Object.groupBy(commits, ({ source }) => source);
  return mapValues(bySource, (own = []) => union(...own.map(({ ranges }) => ranges)));
}

async function begin(runtime: Runtime, sets: readonly FileSet[]): Promise<Draft> {
  const bucket = runtime.env.FILES;
  // In this order: the marks may claim nothing that the changes lack, and the cursor may skip none of them.
  const views = await viewsOf(runtime);
  const cursor = await endOfLog(runtime.db);
  const [published, objects] = await Promise.all([readManifest(bucket), listObjects(bucket, OBJECT_PREFIX)]);
  const changes = await changesSince(runtime.db, published?.manifest.cursor ?? null);

  // What the last publication replaced was left for readers who were in the middle of a request.
  const entries = published?.manifest.files ?? {};
  const current = new Set(Object.values(entries).map(({ object }) => object));
  const retired = [...objects].filter(
    ([object, uploadedMs]) => !current.has(object) && uploadedMs < (published?.uploadedMs ?? 0),
  );
  await deleteObjects(
    bucket,
    OBJECT_PREFIX,
    retired.map(([object]) => object),
  );

  const intact = pickBy(entries, ({ object }) => objects.has(object)) as typeof entries;
  return {
    replaces: published && { etag: published.etag, publishedAtMs: published.manifest.publishedAtMs },
    cursor,
    changes,
    before: mapValues(intact, ({ object, recipe }) => ({ object, recipe })),
    marks: Object.fromEntries(sets.flatMap(({ files }) => files.map((file) => [file.name, file.mark(views)]))),
    files: {},
  };
}

/** Adds the set's files to the draft, and says whether that took a build. */
async function draftSet(runtime: Runtime, views: Views, set: FileSet, draft: Draft): Promise<boolean> {
  const bucket = runtime.env.FILES;
  const recipe = await digest({ recipe: set.recipe(views) });
  const changes = set.files.every(({ name }) => draft.before[name]?.recipe === recipe) ? draft.changes : null;
  const load = async <Content>(name: string, entry: { object: string } | undefined): Promise<Content> => {
    const body = entry && (await readObject(bucket, entry.object));
    if (!body) throw new Error(`The file ${name} is not in the bucket.`);
    return body.json<Content>();
  };

  const outdated = !changes || set.sources.some((source) => changes[source]);
  const contents = !outdated
    ? {}
    : await set.build({
        ...views,
        db: runtime.db,
        isPublished: set.files.every(({ name }) => draft.before[name]),
        changed: (source) => (changes ? (changes[source] ?? []) : between(0, NEVER)),
        previous: async (name) => changes && load(name, draft.before[name]),
        read: (name) => load(name, draft.files[name]),
      });

  await Promise.all(
    set.files.map(async (file) => {
      const { name, freshnessField, layout } = file;
      const [content, before, mark] = [contents[name], draft.before[name]?.object, draft.marks[name]];
      const object = content ? await writeObject(bucket, content, before) : before;
      if (!object || !mark) throw new Error(`The file ${name} was not built, or the config changed while it was.`);
      // A deploy since the draft began may have given the name to data that is yet to be read.
      draft.files[name] = { object, recipe, mark: worstMark([mark, file.mark(views)]), freshnessField, layout };
    }),
  );
  return outdated;
}

/** Drafts as many sets as one alarm can afford, and says whether that was all of them. */
async function draftSome(runtime: Runtime, sets: readonly FileSet[], draft: Draft, budget: Budget): Promise<boolean> {
  const views = await viewsOf(runtime);
  const untilMs = Date.now() + budget.seconds * 1000;
  let { queries, objects } = budget;
  for (const set of sets.filter(({ files }) => files.some(({ name }) => !draft.files[name]))) {
    if (queries < QUERIES_PER_SET || objects < 100 || Date.now() > untilMs) return false;
    if (!(await draftSet(runtime, views, set, draft))) continue;
    // Locally D1 and R2 run on this thread, so requests would wait for the whole step.
    await scheduler.wait(1);
    queries -= QUERIES_PER_SET;
    objects -= 3 * set.files.length;
  }
  return true;
}

/** Brings the files in R2 up to date with what has been committed since they were last published. */
export function publishStep(sets: readonly FileSet[]): CycleStep<Draft> {
  return {
    name: "files",
    async run({ runtime, budget }, carry) {
      const draft = carry ?? (await begin(runtime, sets));
      if (!(await draftSome(runtime, sets, draft, budget))) return { carry: draft };

      const waitMs = (draft.replaces?.publishedAtMs ?? 0) + MANIFEST_GAP_MS - Date.now();
      if (waitMs > 0 && waitMs <= MANIFEST_GAP_MS) return { carry: draft, waitMs };
      const { cursor, files } = draft;
      if (cursor && !(await commitsAfter(runtime.db, cursor, 0))) {
        throw new Error("The database was restored while the files were being built, so they will be built again.");
      }
      const manifest = {
        format: 1,
        publishedAtMs: Date.now(),
        nextAt: nowSeconds() + runtime.settings.CYCLE_EVERY,
        simulated: runtime.settings.SIMULATED,
        cursor,
        files,
      } as const;
      await writeManifest(runtime.env.FILES, manifest, draft.replaces?.etag ?? null);
      return undefined;
    },
  };
}
