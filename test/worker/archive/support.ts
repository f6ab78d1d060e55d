import { parquetReadObjects } from "hyparquet";
import { expect } from "vitest";

export const listing = (worker, headers = {}) => worker.json("/archive/manifest.json", { headers });

export const urlsOf = async (worker, table) => (await listing(worker)).tables[table].files.map(({ url }) => url);

/** The rows of a table's files, as a reader gets them. */
export async function archived(worker, table, headers = {}, manifest = undefined) {
  const rows = [];
  for (const { url, rows: count } of (manifest ?? (await listing(worker, headers))).tables[table].files) {
    const some = await parquetReadObjects({ file: await (await worker.fetch(url, { headers })).arrayBuffer() });
    expect(some).toHaveLength(count);
    rows.push(...some);
  }
  return rows;
}

export async function archive(worker) {
  const { steps } = await worker.cycle({ steps: ["index", "archive"] });
  expect(steps.map(({ error }) => error)).toEqual([null, null]);
}
