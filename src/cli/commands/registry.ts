import { type ListedMarket, listMarkets } from "../../presets/loop/market-list.ts";
import type { Finding, VerifyReport } from "../../server/routes/verify.ts";
import { describeSeries, isGrid } from "../../sync/grid/series.ts";
import { chooseSources, type SourceFlags } from "../flags.ts";
import { requireEndpoints } from "../jobs.ts";
import { loadConfig } from "../local/bundle.ts";
import { DEFAULT_CONFIG } from "../local/project.ts";
import { loadVariables } from "../local/variables.ts";
import { columns, counted, print, printError, report } from "../output.ts";
import { type TargetFlags, withWorker } from "../target.ts";

interface Registry {
  sources: readonly { id: string }[];
  markets: readonly ListedMarket[];
  series: readonly ReturnType<typeof describeSeries>[];
}

function reportRegistry(flags: TargetFlags, { sources, markets, series }: Registry): void {
  // The JSON has exactly the fields that loop-indexer printed.
  const listed = series.map(({ id, source, output: _, ...rest }) => ({ series_id: id, chain: source, ...rest }));
  const marketRows = markets.map((one) => [
    one.id,
    one.name,
    one.source,
    counted(one.vaults, "vault"),
    `${one.series} series`,
  ]);
  const sourceRows = sources
    .filter(({ id }) => !markets.some(({ source }) => source === id))
    .flatMap(({ id }) => {
      const own = series.filter(({ source }) => source === id);
      if (own.length === 0) return [[id, "a stream"]];
      return own.map(({ id, source, contract, call, args }) => [id, source, contract, call, args.join(", ")]);
    });
  const tables = [marketRows, sourceRows].filter((rows) => rows.length > 0).map(columns);
  report(flags, listed, () => print([...tables, `total: ${series.length} series`].join("\n")));
}

/** The config says it all, so no local Worker is started for this. */
export async function show(flags: TargetFlags): Promise<void> {
  if (flags.url === undefined) {
    // Called only for its check, which refuses a setting that asks for another registry.
    loadVariables();
    const config = await loadConfig(flags.config ?? DEFAULT_CONFIG);
    const series = config.sources.filter(isGrid).flatMap((source) => source.series.map(describeSeries));
    return reportRegistry(flags, { sources: config.sources, markets: listMarkets(config), series });
  }
  return withWorker(flags, "reads", async ({ client }) => {
    const { pages } = await client.get<{ pages: string[] }>("/v1/catalogue");
    const [{ markets }, { series }, { sources }] = await Promise.all([
      pages.includes("loop") ? client.get<Pick<Registry, "markets">>("/admin/markets") : { markets: [] },
      client.get<Pick<Registry, "series">>("/v1/series"),
      client.health(),
    ]);
    reportRegistry(flags, { sources, markets, series });
  });
}

export function verify(flags: TargetFlags & SourceFlags): Promise<void> {
  if (flags.url !== undefined) printError("note: this checks the deployed config. Leave out --url for the one here.");
  return withWorker(flags, "checks-config", async ({ client }) => {
    const chosen = chooseSources((await client.health()).sources, flags);
    requireEndpoints(chosen);
    const sources = chosen.map(({ id }) => id);
    const findings: Finding[] = [];
    let page: VerifyReport | undefined;
    do {
      page = await client.post<VerifyReport>("/admin/verify", { sources, cursor: page?.next });
      findings.push(...page.findings);
    } while (page.next !== null);

    const { summary, total: checks } = page;
    const failures = findings.filter(({ level }) => level === "fail").length;
    report(flags, { ok: failures === 0, summary, checks, findings }, () => {
      for (const { level, scope, subject, message } of findings) {
        printError(`${level === "fail" ? "FAIL" : "note"} [${scope}] ${subject}: ${message}`);
      }
      if (failures === 0) print(`registry OK (${summary})`);
      else printError(`${counted(failures, "issue")} in ${counted(checks, "check")}`);
    });
  });
}
