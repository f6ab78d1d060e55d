import { counted, print, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";

export function migrate(flags: TargetFlags): Promise<void> {
  return withWorker(flags, "writes", async ({ client }) => {
    const { applied } = await client.post<{ applied: string[] }>("/admin/migrate");
    const names = applied.length > 0 ? `: ${applied.join(", ")}` : "; the schema is up to date";
    report(flags, { applied }, () => print(`applied ${counted(applied.length, "migration")}${names}`));
  });
}
