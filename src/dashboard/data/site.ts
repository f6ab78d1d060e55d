import { retry } from "es-toolkit";
import type { Catalogue, CoverageFile } from "../../exports/files/catalogue.ts";
import type { StatusReport } from "../../server/routes/status.ts";
import { createStore } from "../store.ts";
import type { Stamp } from "./age.ts";
import { NOT_PUBLISHED, type RequestError, request } from "./http.ts";

/** `files`: the Worker gives the files but no status. `exported`: a folder on a static host, with no Worker. */
export type Mode = "live" | "files" | "exported";

export interface Site {
  mode: Mode;
  catalogue: Catalogue;
  /** Of the published files. Null until the first are published. */
  stamp: Stamp | null;
  /** The Worker has said that there are no files yet, so none is asked for. */
  unpublished: boolean;
  /** Null unless the mode is `live`. */
  status: StatusReport | null;
  /** Why the mode is `files`. */
  outage: RequestError | null;
  /** The sources as last published, while there is no status. */
  published: CoverageFile["sources"];
  simulated: boolean;
  checkedAtMs: number;
  /** How many commits the stream had told of by then. */
  commits: number;
}

/** `error` is why the last check failed. The site then stays as it was last seen. */
export const connection = createStore<{ site: Site | null; error: RequestError | null }>({ site: null, error: null });

/** For pages, which are drawn only once the site is known. */
export const useSite = (): Site => connection.use().site as Site;

/** One failed request says little, so nothing is concluded before a second. */
const requestTwice: typeof request = (...parameters) =>
  retry(() => request(...parameters), {
    retries: 1,
    delay: 1_000,
    shouldRetry: (error) => error !== NOT_PUBLISHED && (error as RequestError).status !== 429,
  });

/** The Worker repeats freshness in headers and a static host cannot, which tells them apart with no failing probe. */
async function readFiles(): Promise<{ file: (Catalogue & Stamp) | null; served: boolean; unpublished: boolean }> {
  try {
    // Before the first publication this gets a 204 in place of a 503, which a browser would log as an error.
    // It is a header since the plainest static hosts take a query for part of the file's name.
    const { body, headers } = await requestTwice<Catalogue & Stamp>("data/catalogue.json", { Prefer: "optional" });
    return { file: body, served: headers.has("Tidemark-Stale"), unpublished: false };
  } catch (error) {
    const { code, status } = error as RequestError;
    if (code === null || status === 429) throw error;
    return { file: null, served: true, unpublished: code === "not_published" };
  }
}

type Sources = Pick<Site, "status" | "outage" | "published">;

async function readPublished(file: Stamp | null, outage: RequestError | null): Promise<Sources> {
  // It only names the gaps, and the pages that draw it say when it cannot be read.
  const coverage = file && (await request<CoverageFile>("data/coverage.json").catch(() => null));
  return { status: null, outage, published: coverage?.body.sources ?? [] };
}

async function readStatus(file: Stamp | null): Promise<Sources> {
  try {
    return { status: (await requestTwice<StatusReport>("v1/status")).body, outage: null, published: [] };
  } catch (error) {
    if ((error as RequestError).status === 429) throw error;
    return readPublished(file, error as RequestError);
  }
}

async function readSite(commits: number): Promise<Site> {
  const { file, served, unpublished } = await readFiles();
  const known = { stamp: file, unpublished, simulated: file?.simulated ?? false, checkedAtMs: Date.now(), commits };
  if (file && !served) return { ...known, ...(await readPublished(file, null)), mode: "exported", catalogue: file };

  const [sources, { body: catalogue }] = await Promise.all([readStatus(file), requestTwice<Catalogue>("v1/catalogue")]);
  const { status } = sources;
  return {
    ...known,
    ...sources,
    mode: status ? "live" : "files",
    catalogue,
    simulated: status?.simulated ?? known.simulated,
  };
}

export async function checkSite(commits = connection.get().site?.commits ?? 0): Promise<void> {
  connection.set(
    await readSite(commits).then(
      (site) => ({ site, error: null }),
      (error: RequestError) => ({ site: connection.get().site, error }),
    ),
  );
}
