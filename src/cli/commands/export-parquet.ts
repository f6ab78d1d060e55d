import { sumBy } from "es-toolkit";
import type { WithFreshness } from "../../server/data-route.ts";
import type { ArchiveManifest } from "../../server/routes/archive.ts";
import { UsageError } from "../errors.ts";
import { mirror } from "../mirror.ts";
import { counted, print, printError, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";

export function exportParquet(folder: string, flags: TargetFlags): Promise<void> {
  if (folder.trim() === "") throw new UsageError("The folder is empty: name one, such as ./archive.");
  return withWorker(flags, "reads-data", async ({ client }) => {
    const manifest = await client.get<WithFreshness<ArchiveManifest>>("/archive/manifest.json");
    const { tables, freshness } = manifest;
    if (Object.keys(tables).length === 0) {
      throw new Error(
        manifest.hasToken
          ? "Nothing has been archived here. Run `tidemark run` first, or add --simulated for the demo's data."
          : "Nothing public has been archived here. The files of a private source need READ_TOKEN or ADMIN_TOKEN.",
      );
    }
    const { fetched, removed } = await mirror(manifest, folder, (url) => client.download(url));
    const files = Object.values(tables).flatMap((table) => table.files);
    const rows = sumBy(files, (file) => file.rows);
    report(flags, { ok: true, folder, files: files.length, rows, fetched, removed, freshness }, () => {
      const holds = `${counted(rows, "row")} in ${counted(files.length, "file")}`;
      print(
        `${folder} holds ${holds}, through ${freshness.through ?? "an unknown time"}: fetched ${fetched}, removed ${removed}`,
      );
      if (freshness.stale)
        printError("note: the archive is stale, and its manifest.json says so. See `tidemark status`.");
      else if (!freshness.complete)
        printError("note: the archive has gaps or is being rewritten, and its manifest.json says so.");
    });
  });
}
