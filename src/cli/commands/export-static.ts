import { cp, mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import pLimit from "p-limit";
import type { Client } from "../client.ts";
import { publishFiles } from "../follow-up.ts";
import { counted, print, printError, report } from "../output.ts";
import { dashboardFolder } from "../package.ts";
import { type TargetFlags, withWorker } from "../target.ts";

/** No file is replaced until all have arrived, so that a failure leaves the last export whole. */
async function download(client: Client, names: readonly string[], folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  const incoming = await mkdtemp(join(folder, ".incoming-"));
  const files = names.map((name) => basename(`${name}.json`));
  try {
    await pLimit(6).map(files, async (file) =>
      writeFile(join(incoming, file), await client.text(`/data/${encodeURIComponent(file)}`)),
    );
    for (const file of files) await rename(join(incoming, file), join(folder, file));
  } finally {
    await rm(incoming, { recursive: true, force: true });
  }
}

export function exportStatic(flags: TargetFlags & { out: string; site: boolean }): Promise<void> {
  const { out, site } = flags;
  return withWorker(flags, "writes", async (target) => {
    const { client } = target;
    const { sources } = await client.health();
    if (sources.every(({ state, through }) => state === "unconfigured" && through === null)) {
      throw new Error(
        "Nothing has been indexed here. Run `tidemark run` first, or add --simulated for the demo's data.",
      );
    }
    // With the database down, the files that were last published are still worth having: each states its own age.
    const error = await publishFiles(target);
    const { files } = await client.get<{ files: string[] }>("/admin/files");
    if (files.length === 0) throw new Error(error ?? "This config publishes no files.");

    await download(client, files, site ? join(out, "data") : out);
    if (site) await cp(await dashboardFolder(), out, { recursive: true });

    const stale = sources.filter(({ ok }) => !ok).map(({ id }) => id);
    report(flags, { ok: !error, files: files.length, out, site, stale, error }, () => {
      print(`wrote ${counted(files.length, "file")}${site ? " and the dashboard" : ""} to ${out}`);
      if (stale.length > 0) printError(`note: the data of ${stale.join(", ")} is stale, and the files say so.`);
      if (error) printError(error);
    });
  });
}
