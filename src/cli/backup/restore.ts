// Restores a backup. The Worker notes each page with its rows, and the bucket says which objects it has, so whatever
// interrupts this, the next run sends only the rest.
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { isEqual, partition } from "es-toolkit";
import { ARCHIVE_PREFIX, contentsSchema } from "../../exports/backup/format.ts";
import type { Client } from "../client.ts";
import { type Manifest, readData } from "./folder.ts";
import { forEachAtOnce, listBucket, type OnProgress, withRetries } from "./remote.ts";

/** Reads every file, so that damage is found before anything is written. */
export function verifyFiles(folder: string, { pages, objects }: Manifest, onProgress: OnProgress): Promise<void> {
  return forEachAtOnce([...pages, ...objects], async (file) => {
    await readData(folder, file);
    onProgress("checksums", { bytes: file.size });
  });
}

/** The bucket's objects, and those of its archive that the backup lacks. */
async function compareBucket(client: Client, { objects }: Manifest) {
  const held = new Map((await listBucket(client)).map((object) => [object.key, object]));
  const keys = new Set(objects.map(({ key }) => key));
  return { held, others: [...held.keys()].filter((key) => key.startsWith(ARCHIVE_PREFIX) && !keys.has(key)) };
}

async function restoreObjects(client: Client, folder: string, manifest: Manifest, onProgress: OnProgress) {
  const { held, others } = await compareBucket(client, manifest);
  const path = (query: object) => `/admin/restore/object?${new URLSearchParams({ id: manifest.checksum, ...query })}`;
  await forEachAtOnce(
    others,
    async (key) => void (await withRetries(() => client.bytes(path({ key }), { method: "DELETE" }))),
  );

  // The Worker serves the bucket during a restore, so a manifest is written after the files that it names.
  const [manifests, files] = partition(manifest.objects, ({ key }) => key.endsWith(".json"));
  for (const objects of [files, manifests]) {
    await forEachAtOnce(objects, async (object) => {
      const { key, etag, sha256, metadata, size } = object;
      // A move to the other store often keeps the bucket.
      if (held.get(key)?.etag !== etag || !isEqual(held.get(key)?.metadata, metadata)) {
        const request = { method: "PUT", body: await readData(folder, object) };
        await withRetries(() => client.bytes(path({ key, sha256, metadata: JSON.stringify(metadata) }), request));
      }
      onProgress("objects", { bytes: size });
    });
  }
}

export async function restoreBackup(
  client: Client,
  folder: string,
  manifest: Manifest,
  replace: boolean,
  onProgress: OnProgress,
) {
  const { checksum: id, pages, tables } = manifest;
  const contents = contentsSchema.parse(manifest);
  const { others } = await compareBucket(client, manifest);
  const begin = { id, contents, replace, otherFiles: others.filter((key) => key.endsWith(".parquet")).length };
  let restored: number[] | null = null;
  while (!restored) {
    restored = await withRetries(() => client.post<number[] | null>("/admin/restore/begin", begin));
    if (!restored) onProgress("deleting what is replaced");
  }

  const done = new Set(restored);
  await forEachAtOnce(pages.entries(), async ([page, file]) => {
    const shape = tables.find((table) => table.shape.name === file.table)?.shape;
    if (!done.has(page)) {
      const rows = JSON.parse(String(await promisify(gunzip)(await readData(folder, file))));
      await withRetries(() => client.post("/admin/restore/rows", { id, page, shape, rows }));
    }
    onProgress(shape?.view ?? file.table, { rows: file.rows, bytes: file.size });
  });
  await restoreObjects(client, folder, manifest, onProgress);
  await withRetries(() => client.post("/admin/restore/finish", { id, contents, pages: pages.length }));
}
