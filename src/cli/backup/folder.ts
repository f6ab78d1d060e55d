// A backup's folder: `data/` has files named by their SHA-256, and the manifest, which is written last, lists them.
import { hash, randomUUID } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { attempt, isPlainObject, sortBy } from "es-toolkit";
import { z } from "zod";
import { BACKUP_FORMAT, contentsSchema, objectSchema } from "../../exports/backup/format.ts";
import { UsageError } from "../errors.ts";
import { readTextFile } from "../text-file.ts";

export const MANIFEST_FILE = "backup.json";
export const JOURNAL_FILE = "unfinished.jsonl";
export const DATA_FOLDER = "data";

const fileSchema = z.object({ sha256: z.string().regex(/^[0-9a-f]{64}$/), size: z.int() });

export type DataFile = z.infer<typeof fileSchema>;

const manifestSchema = contentsSchema.extend({
  format: z.int(),
  checksum: z.string(),
  /** The version of Tidemark whose command line made it. */
  version: z.string(),
  createdAt: z.string(),
  /** Each is a gzipped JSON array of rows. */
  pages: z.array(fileSchema.extend({ table: z.string(), rows: z.int() })),
  objects: z.array(objectSchema.extend(fileSchema.shape)),
});

export type Manifest = z.infer<typeof manifestSchema>;

export const sha256 = (content: string | Uint8Array): string => hash("sha256", content);

/** Of the content and not its layout, which an editor or git may change. */
function checksumOf(manifest: object): string {
  const inOrder = (_: string, value: unknown) =>
    isPlainObject(value) ? Object.fromEntries(sortBy(Object.entries(value), [([key]) => key])) : value;
  return sha256(JSON.stringify({ ...manifest, checksum: undefined }, inOrder));
}

/** Whole or not at all, even if the power fails. */
async function writeWhole(folder: string, name: string, content: string | Uint8Array): Promise<void> {
  const temporary = join(folder, DATA_FOLDER, `${randomUUID()}.tmp`);
  await writeFile(temporary, content, { flush: true, mode: 0o600 });
  await rename(temporary, join(folder, name));
}

export async function writeData(folder: string, content: Uint8Array): Promise<DataFile> {
  const file = { sha256: sha256(content), size: content.length };
  await writeWhole(folder, join(DATA_FOLDER, file.sha256), content);
  return file;
}

export async function readData(folder: string, file: DataFile): Promise<Buffer<ArrayBuffer>> {
  const path = join(folder, DATA_FOLDER, file.sha256);
  if (!existsSync(path)) throw new UsageError(`The backup is incomplete: ${path} is missing. Copy the whole folder.`);
  const content = await readFile(path);
  if (sha256(content) === file.sha256) return content;
  const how =
    content.length === file.size ? "does not match its checksum" : `has ${content.length} of ${file.size} bytes`;
  throw new UsageError(`The backup is damaged: ${path} ${how}.`);
}

export async function writeManifest(folder: string, content: Omit<Manifest, "format" | "checksum">): Promise<Manifest> {
  const manifest = { format: BACKUP_FORMAT, checksum: "", ...content };
  manifest.checksum = checksumOf(manifest);
  await writeWhole(folder, MANIFEST_FILE, `${JSON.stringify(manifest, null, 1)}\n`);
  return manifest;
}

function whyNoManifest(folder: string): string {
  if (!existsSync(folder)) return `There is no folder ${folder}.`;
  if (!statSync(folder).isDirectory()) return `${folder} is a file. Give the folder that \`tidemark backup\` made.`;
  if (existsSync(join(folder, JOURNAL_FILE)))
    return `The backup in ${folder} is incomplete. Run the same \`tidemark backup\` again to finish it.`;
  return `${folder} is not a backup, or is an incomplete one: it has no ${MANIFEST_FILE}.`;
}

export function readManifest(folder: string): Manifest {
  const path = join(folder, MANIFEST_FILE);
  if (!existsSync(path)) throw new UsageError(whyNoManifest(folder));
  const text = readTextFile(path);
  const [, parsed] = attempt(() => JSON.parse(text));
  if (parsed?.format > BACKUP_FORMAT) {
    throw new UsageError(
      `The backup is of the newer format ${parsed.format}, and this Tidemark reads format ${BACKUP_FORMAT}. Upgrade Tidemark.`,
    );
  }
  const damaged = (how: string) => new UsageError(`The backup is damaged: ${path} ${how}.`);
  if (!isPlainObject(parsed)) throw damaged("is not a JSON object");
  if (parsed.checksum !== checksumOf(parsed)) throw damaged("does not match its checksum");
  const { data, error } = manifestSchema.safeParse(parsed);
  if (error) throw damaged(`has no proper ${error.issues[0]?.path.join(".")}`);
  return data;
}
