import { isoTime } from "../../../src/core/time.ts";
import { networks } from "./deployment.ts";

export const DUNE_KEY = "the-dune-api-key";

/** A simulated Dune, and the variables that point a Worker at it and nowhere else. */
export async function duneNode(options = {}) {
  const node = await networks.mount("dune", { apiKey: DUNE_KEY, namespace: "team" }, options);
  const rows = async (table = "tidemark_observations") => (await node.act("tables"))[table]?.rows;
  return {
    ...node,
    variables: { DUNE_API_URL: node.url, DUNE_API_KEY: DUNE_KEY, DUNE_NAMESPACE: "team" },
    rows,
    /** What the de-duplicating query gives, as `series ts block raw`, sorted. Throws if it could give either of two. */
    async latest(table) {
      const groups = Map.groupBy((await rows(table)) ?? [], ({ series_id, ts }) => `${series_id} ${ts}`);
      const lines = [...groups].map(([key, copies]) => {
        const [last, before] = copies.toSorted((a, b) => Date.parse(b.ingested_at) - Date.parse(a.ingested_at));
        if (last.ingested_at === before?.ingested_at) throw new Error(`${key} has two rows of one time`);
        return `${key} ${last.block_number} ${last.raw_value}`;
      });
      return lines.sort();
    },
  };
}

/** The store's observations, in the form of `latest`. */
export async function storedObservations(worker, where = "true") {
  const rows = await worker.query(`SELECT series_id, ts, block, raw FROM observations WHERE ${where}`);
  return rows.map(({ series_id, ts, block, raw }) => `${series_id} ${isoTime(ts)} ${block} ${raw}`).sort();
}
