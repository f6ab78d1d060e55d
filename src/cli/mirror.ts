// Keeps a folder equal to the archive. Readers take every `.parquet` file that they find, so a file appears only when
// it is whole, and never beside one that it replaces.
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readFile, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { attempt } from "es-toolkit";
import pLimit from "p-limit";
import type { ArchiveManifest } from "../server/routes/archive.ts";
import { UsageError } from "./errors.ts";

type File = ArchiveManifest["tables"][string]["files"][number];

/** It exists only while the folder holds exactly what it lists. */
const MANIFEST = "manifest.json";

/** Holds what has been fetched but not put in place, and the list of every file that an export may have put there. */
const WORK = ".tidemark-export";

const SAFE_PATH = /^[\w-]+\/\w+=[\w-]+\/[\w-]+\.parquet$/;

async function holds(path: string, { sha256 }: File): Promise<boolean> {
  return existsSync(path) && hash("sha256", await readFile(path)) === sha256;
}

async function writeWhole(path: string, content: string, work: string): Promise<void> {
  const partial = join(work, `${crypto.randomUUID()}.partial`);
  await writeFile(partial, content);
  await rename(partial, path);
}

/** Nothing else is ever removed, so the folder may hold files of the user's own. */
async function readOwned(folder: string): Promise<File[]> {
  const list = join(folder, WORK, "files.json");
  if (existsSync(list)) return JSON.parse(await readFile(list, "utf8"));
  const path = join(folder, MANIFEST);
  if (!existsSync(path)) return [];
  // A copy of a mirror may have left the hidden folder behind.
  const text = await readFile(path, "utf8");
  const [, files] = attempt(() => filesOf(JSON.parse(text)));
  if (!files) throw new UsageError(`${path} is not the manifest of an archive. Export to another folder.`);
  return files;
}

function filesOf({ tables }: ArchiveManifest): File[] {
  const files = Object.values(tables).flatMap((table) => table.files);
  const unsafe = files.find(({ path, url }) => !SAFE_PATH.test(path) || !url.startsWith("/archive/"));
  if (unsafe) throw new Error(`The manifest lists a file that is not the archive's: ${JSON.stringify(unsafe.path)}.`);
  return files;
}

async function removeFile(path: string): Promise<void> {
  await rm(path, { force: true });
  // Its partition's folder and its table's go too, unless they hold anything else.
  for (const parent of [dirname(path), dirname(dirname(path))]) await rmdir(parent).catch(() => {});
}

/** Fetches the files that the folder lacks, and then swaps them for those that the archive no longer lists. */
export async function mirror(
  manifest: ArchiveManifest,
  folder: string,
  download: (url: string) => Promise<Uint8Array>,
) {
  const files = filesOf(manifest);
  const owned = await readOwned(folder);
  if (!manifest.hasToken && owned.some((file) => file.private)) {
    throw new UsageError(
      `${folder} holds files of a private source. Set READ_TOKEN or ADMIN_TOKEN, or export to another folder.`,
    );
  }
  const work = join(folder, WORK);
  const incoming = join(work, "incoming");
  await mkdir(incoming, { recursive: true });

  const lacking: File[] = [];
  let fetched = 0;
  await pLimit(6).map(files, async (file) => {
    if (await holds(join(folder, file.path), file)) return;
    lacking.push(file);
    const path = join(incoming, hash("sha256", file.path));
    if (await holds(path, file)) return;
    await writeFile(path, await download(file.url));
    if (!(await holds(path, file))) throw new Error(`${file.url} arrived damaged. Run the export again.`);
    fetched += 1;
  });

  const paths = new Set(files.map(({ path }) => path));
  const replaced = owned.filter(({ path }) => !paths.has(path));
  const list = (some: File[]) => writeWhole(join(work, "files.json"), JSON.stringify(some), incoming);
  await list([...replaced, ...files]);
  if (replaced.length + lacking.length > 0) await rm(join(folder, MANIFEST), { force: true });
  for (const { path } of replaced) await removeFile(join(folder, path));
  for (const { path } of lacking) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await rename(join(incoming, hash("sha256", path)), join(folder, path));
  }
  await list(files);
  await writeWhole(join(folder, MANIFEST), JSON.stringify(manifest, null, 2), incoming);
  await rm(incoming, { recursive: true });
  return { fetched, removed: replaced.length };
}
