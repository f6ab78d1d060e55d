import type { Catalogue } from "../../exports/files/catalogue.ts";
import type { StatusReport } from "../../server/routes/status.ts";
import { createStore } from "../store.ts";
import type { Stamp } from "./age.ts";
import { type RequestError, request } from "./http.ts";

/** `files`: the Worker answers but its database does not. `exported`: a folder on a static host, with no Worker. */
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
  outage: string | null;
  simulated: boolean;
  checkedAtMs: number;
  /** How many commits the stream had told of by then. */
  commits: number;
}

/** `error` is why the last check failed. The site then stays as it was last seen. */
export const connection = createStore<{ site: Site | null; error: RequestError | null }>({ site: null, error: null });

/** For pages, which are drawn only once the site is known. */
export const useSite = (): Site => connection.use().site as Site;

/** The Worker repeats freshness in headers and a static host cannot, which tells them apart with no failing probe. */
async function readFiles(): Promise<{ file: (Catalogue & Stamp) | null; served: boolean; unpublished: boolean }> {
  try {
    // Before the first publication this gets a 204 in place of a 503, which a browser would log as an error.
    // It is a header since the plainest static hosts take a query for part of the file's name.
    const { body, headers } = await request<Catalogue & Stamp>("data/catalogue.json", { Prefer: "optional" });
    return { file: body, served: headers.has("Tidemark-Stale"), unpublished: false };
  } catch (error) {
    const { code, status } = error as RequestError;
    if (code === null || status === 429) throw error;
    return { file: null, served: true, unpublished: code === "not_published" };
  }
}

async function readStatus(): Promise<Pick<Site, "mode" | "status" | "outage">> {
  try {
    return { mode: "live", status: (await request<StatusReport>("v1/status")).body, outage: null };
  } catch (error) {
    const { status, code, message } = error as RequestError;
    if (status === 429) throw error;
    return { mode: "files", status: null, outage: code && code !== "unavailable" ? message : null };
  }
}

async function readSite(commits: number): Promise<Site> {
  const { file, served, unpublished } = await readFiles();
  const known = { stamp: file, unpublished, simulated: file?.simulated ?? false, checkedAtMs: Date.now(), commits };
  if (file && !served) return { ...known, mode: "exported", catalogue: file, status: null, outage: null };

  const [state, { body: catalogue }] = await Promise.all([readStatus(), request<Catalogue>("v1/catalogue")]);
  return { ...known, ...state, catalogue, simulated: state.status?.simulated ?? known.simulated };
}

export async function checkSite(commits = 0): Promise<void> {
  connection.set(
    await readSite(commits).then(
      (site) => ({ site, error: null }),
      (error: RequestError) => ({ site: connection.get().site, error }),
    ),
  );
}
