import { sumBy } from "es-toolkit";
import { type Manifest, readManifest } from "../backup/folder.ts";
import { requireFreeFolder } from "../backup/journal.ts";
import type { OnProgress } from "../backup/remote.ts";
import { restoreBackup, verifyFiles } from "../backup/restore.ts";
import { takeBackup } from "../backup/take.ts";
import { confirm } from "../confirm.ts";
import { UsageError } from "../errors.ts";
import { counted, print, printError, report } from "../output.ts";
import { MANIFEST } from "../package.ts";
import { type TargetFlags, withWorker } from "../target.ts";

const LINE_EVERY_MS = 2_000;

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

const sizeOf = ({ pages, objects }: Manifest): number => sumBy([...pages, ...objects], ({ size }) => size);

/** Prints a line at once, and then now and again. Only a restore knows its total, since counting rows is billed. */
function showProgress(verb: string, totalBytes?: number): OnProgress {
  const done = { rows: 0, bytes: 0, shownAtMs: 0 };
  return (doing, { rows = 0, bytes = 0 } = {}) => {
    done.rows += rows;
    done.bytes += bytes;
    if (Date.now() - done.shownAtMs < LINE_EVERY_MS) return;
    done.shownAtMs = Date.now();
    const share = totalBytes ? ` of ${megabytes(totalBytes)} (${Math.floor((100 * done.bytes) / totalBytes)}%)` : "";
    printError(
      `${verb} ${doing}: ${done.rows > 0 ? `${counted(done.rows, "row")}, ` : ""}${megabytes(done.bytes)}${share}`,
    );
  };
}

function reportDone(flags: TargetFlags, done: string, folder: string, manifest: Manifest): void {
  const { createdAt, progress, pages, objects } = manifest;
  const sources = progress.map(({ source }) => source);
  const [rows, bytes] = [sumBy(pages, (page) => page.rows), sizeOf(manifest)];
  report(flags, { ok: true, folder, createdAt, sources, rows, objects: objects.length, bytes }, () => {
    const parts = [counted(sources.length, "source"), counted(rows, "row"), counted(objects.length, "object")];
    print(`${done} ${folder}: ${parts.join(", ")}, ${megabytes(bytes)}, as of ${createdAt}`);
  });
}

function sayHowToResume(error: Error): never {
  if (error instanceof UsageError) throw error;
  throw new Error(`${error.message}\nWhat has been copied is kept. Run the same command again to go on.`);
}

function requireName(folder: string): void {
  // An unset shell variable must not pass for the current folder.
  if (folder.trim() === "") throw new UsageError("The folder's name is empty.");
}

export function backup(folder: string, flags: TargetFlags): Promise<void> {
  requireName(folder);
  requireFreeFolder(folder);
  return withWorker(flags, "reads", async ({ client }) => {
    const manifest = await takeBackup(client, folder, MANIFEST.version, showProgress("copying")).catch(sayHowToResume);
    if (manifest.progress.length === 0)
      printError("note: this deployment holds no data yet. Was --url or --state meant?");
    reportDone(flags, "backed up to", folder, manifest);
  });
}

export async function restore(
  folder: string,
  flags: TargetFlags & { replace?: boolean; yes?: boolean },
): Promise<void> {
  requireName(folder);
  const manifest = readManifest(folder);
  await verifyFiles(folder, manifest, showProgress("verifying", sizeOf(manifest)));
  if (flags.replace) {
    const held = flags.url
      ? `${flags.url} holds`
      : `${flags.state} holds, and all in Postgres if that is the config's store`;
    printError(`This deletes for good all that ${held}. The backup of ${manifest.createdAt} takes its place.`);
    await confirm(flags, "replace");
  }
  return withWorker(flags, "writes", async ({ client }) => {
    const progress = showProgress("restoring", sizeOf(manifest));
    await restoreBackup(client, folder, manifest, flags.replace === true, progress).catch(sayHowToResume);
    reportDone(flags, "restored", folder, manifest);
  });
}
