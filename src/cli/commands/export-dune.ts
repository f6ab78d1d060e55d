import { wholeNumber } from "../../core/settings.ts";
import { UsageError } from "../errors.ts";
import { parseFlag } from "../flags.ts";
import { runStep } from "../jobs.ts";
import { counted, print, printError, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";

export interface DuneFlags extends TargetFlags {
  full: boolean;
  catalogue: boolean;
  batchSize?: string;
}

export function exportDune(flags: DuneFlags): Promise<void> {
  const { full, catalogue } = flags;
  const batchSize = parseFlag("--batch-size", wholeNumber(1, 500_000), flags.batchSize);
  return withWorker(flags, "writes", async (target) => {
    const step = await runStep(target, "export-dune", { full, catalogue, batchSize });
    if (!step) throw new UsageError("The Worker has no Dune credentials. Set DUNE_API_KEY and DUNE_NAMESPACE.");
    const { table } = await target.client.get<{ table: string }>("/admin/dune");
    const { ok, error } = step;
    const { rows = 0, batches = 0, catalogues = 0 } = step.report;
    report(flags, { ok, table, rows, batches, catalogues, error }, () => {
      const refreshed = counted(catalogues, "catalogue table");
      print(
        `sent ${counted(rows, "row")} to ${table} in ${counted(batches, "batch", "batches")}, and refreshed ${refreshed}`,
      );
      if (error) printError(`FAIL ${error}`);
    });
  });
}
