import { memoize, pick, sample } from "es-toolkit";
import { digest } from "../../core/digest.ts";
import { worstMark } from "../../core/freshness.ts";
import { letRequestsIn } from "../../core/pause.ts";
import { between, type Ranges, union } from "../../core/ranges.ts";
import { NEVER, nowSeconds } from "../../core/time.ts";
import type { CycleContext, CycleStep } from "../../runtime/cycle.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type LogCursor, logHolds, readLog } from "../../store/commit-log.ts";
import { deleteObjects, isReadable, listObjects } from "../../store/objects.ts";
import { GridView } from "../../sync/grid/grid-view.ts";
import { SeriesReader } from "../../sync/series/reader.ts";
import { OBJECT_PREFIX, readObject, readReplacedManifest, writeManifest, writeObject } from "./bucket.ts";
import { DraftFiles } from "./draft-files.ts";
import type { FileSet, Views } from "./file-set.ts";

/** A publication under way. Nothing of it is visible until the manifest is replaced. */
interface Draft {
  replacedEtag: string | undefined;
  replacedAtMs: number;
  cursor: LogCursor;
  /** The times at which each source has changed. A source is left out if that is unknown. */
  changes: Record<string, Ranges | "none">;
  files: DraftFiles;
}

/** The draft's files are saved apart, since they grow with the number of series. */
type Checkpoint = Omit<Draft, "files"> & { pages: number };

/** The bucket lists a file's object, and cannot give its content. */
class LostFileError extends Error {}

/** Beyond this many commits, reading the tables is cheaper than reading the log. */
const MAX_COMMITS = 2_000;
/** R2 takes one write a second to a key. */
const MANIFEST_GAP_MS = 1_100;
/** What a set's build may take, as a guide to how many fit into one alarm. */
const QUERIES_PER_SET = 20;

async function readViews({ runtime, memory }: CycleContext): Promise<Views> {
  const views = await runtime.views();
  const byId = new Map(views.map((view) => [view.source.id, view]));
  const source = (id: string) => {
    const view = byId.get(id);
    if (!view) throw new Error(`A published file needs the source ${id}, which is not in the config.`);
    return view;
  };
  const grid = memoize((id: string) => new GridView(runtime.db, source(id)));
  const series = new SeriesReader(runtime, views);
  return { source, grid, series, recipeOf: (one) => series.recipe(one, memory) };
}

async function changesSince(runtime: Runtime, views: Views, published: LogCursor | null) {
  const { commits, cursor } = await readLog(runtime.db, published, MAX_COMMITS);
  const changes: Draft["changes"] = {};
  for (const { id } of runtime.sources) {
    const own = commits.get(views.source(id).progress?.number ?? 0);
    if (own) changes[id] = own.length > 0 ? union(...own.map(({ ranges }) => ranges)) : "none";
  }
  return { changes, cursor };
}

async function begin(context: CycleContext, sets: readonly FileSet[]): Promise<Draft> {
  const { runtime } = context;
  const bucket = runtime.env.FILES;
  // The views give the marks, so they are read first: every commit that a mark counts is then among the changes.
  const views = await readViews(context);
  const [replaced, objects] = await Promise.all([readReplacedManifest(bucket), listObjects(bucket, OBJECT_PREFIX)]);
  const { changes, cursor } = await changesSince(runtime, views, replaced.manifest?.cursor ?? null);

  // The last publication left the objects that it replaced, for readers who were in the middle of a request.
  const published = new Map(Object.entries(replaced.manifest?.files ?? {}));
  const current = new Set(published.values().map(({ object }) => object));
  const retired = [...objects]
    .filter(([object, uploadedMs]) => !current.has(object) && uploadedMs < (replaced.uploadedMs ?? 0))
    .map(([object]) => object);
  await deleteObjects(bucket, OBJECT_PREFIX, retired);

  const files = new DraftFiles();
  for (const file of sets.flatMap((set) => set.files)) {
    const entry = published.get(file.name);
    const before = entry && objects.has(entry.object) ? pick(entry, ["object", "recipe"]) : undefined;
    files.set(file.name, { mark: file.mark(views), before });
  }
  return { replacedEtag: replaced.etag, replacedAtMs: replaced.manifest?.publishedAtMs ?? 0, cursor, changes, files };
}

/** Adds the set's files to the draft, and says whether that took a build. */
async function draftSet(runtime: Runtime, views: Views, set: FileSet, draft: Draft, reuse: boolean): Promise<boolean> {
  const bucket = runtime.env.FILES;
  const before = (name: string) => (reuse ? draft.files.get(name)?.before : undefined);
  const recipe = await digest({ recipe: await set.recipe(views) });
  const isSameRecipe = set.files.every(({ name }) => before(name)?.recipe === recipe);
  const changes = isSameRecipe && set.sources.every((source) => draft.changes[source]) ? draft.changes : null;
  const load = async <Content>(name: string, entry: { object: string } | undefined): Promise<Content> => {
    const body = entry && (await readObject(bucket, entry.object));
    if (!body) throw new LostFileError(`The file ${name} is not in the bucket.`);
    return body.json<Content>();
  };

  const outdated = !changes || set.sources.some((source) => changes[source] !== "none");
  let contents: Record<string, object> = {};
  if (outdated) {
    contents = await set.build({
      ...views,
      db: runtime.db,
      isPublished: set.files.every(({ name }) => before(name)),
      changed(source) {
        const times = changes?.[source] ?? between(0, NEVER);
        return times === "none" ? [] : times;
      },
      previous: async (name) => changes && load(name, before(name)),
      read: (name) => load(name, draft.files.get(name)?.entry),
    });
    await letRequestsIn();
  }

  // A local bucket loses its objects' content all at once, with their folder, so checking one file of the set is enough.
  const probed = set.files.length > 0 && before(sample(set.files).name);
  if (probed && !(await isReadable(bucket, OBJECT_PREFIX + probed.object))) throw new LostFileError();

  await Promise.all(
    set.files.map(async (file) => {
      const { name, freshnessField, layout } = file;
      const drafted = draft.files.get(name);
      const content = contents[name];
      const object = content ? await writeObject(bucket, content, before(name)?.object) : before(name)?.object;
      if (!object || !drafted) throw new Error(`The file ${name} was not built, or the config changed while it was.`);
      // A deploy since the draft began may have given the name to data that is yet to be read.
      const mark = worstMark([drafted.mark, file.mark(views)]);
      draft.files.set(name, {
        ...drafted,
        entry: { object, recipe, mark, sources: set.sources, freshnessField, layout },
      });
    }),
  );
  return outdated;
}

/** Drafts as many sets as one alarm can afford, and says whether that was all of them. */
async function draftSome(context: CycleContext, sets: readonly FileSet[], draft: Draft): Promise<boolean> {
  const { runtime, budget } = context;
  const views = await readViews(context);
  const untilMs = Date.now() + budget.seconds * 1000;
  let { queries, objects } = budget;
  for (const set of sets.filter(({ files }) => files.some(({ name }) => !draft.files.get(name)?.entry))) {
    if (queries < QUERIES_PER_SET || objects < 100 || Date.now() > untilMs) return false;
    const built = await draftSet(runtime, views, set, draft, true).catch((error: unknown) => {
      if (!(error instanceof LostFileError)) throw error;
      queries -= 1;
      objects -= set.files.length;
      return draftSet(runtime, views, set, draft, false);
    });
    objects -= 1;
    if (!built) continue;
    await letRequestsIn();
    queries -= QUERIES_PER_SET;
    objects -= 3 * set.files.length;
  }
  return true;
}

/** Brings the files in R2 up to date with what has been committed since they were last published. */
export function publishStep(sets: readonly FileSet[]): CycleStep<Checkpoint> {
  return {
    name: "files",
    async run(context, saved) {
      const { runtime, memory } = context;
      const draft = saved?.pages
        ? { ...saved, files: DraftFiles.load(memory, saved.pages) }
        : await begin(context, sets);
      const { files, ...head } = draft;
      const save = () => ({ ...head, pages: files.save(memory) });
      if (!(await draftSome(context, sets, draft))) return { checkpoint: save() };

      const waitMs = draft.replacedAtMs + MANIFEST_GAP_MS - Date.now();
      if (waitMs > 0 && waitMs <= MANIFEST_GAP_MS) return { checkpoint: save(), waitMs };
      const { cursor } = draft;
      if (!(await logHolds(runtime.db, cursor))) {
        throw new Error("The database was restored while the files were being built, so they will be built again.");
      }
      const manifest = {
        format: 1,
        publishedAtMs: Date.now(),
        nextAt: nowSeconds() + runtime.settings.CYCLE_EVERY,
        simulated: runtime.settings.SIMULATED,
        cursor,
        files: files.entries(),
      } as const;
      await writeManifest(runtime.env.FILES, manifest, draft.replacedEtag);
      return undefined;
    },
  };
}
