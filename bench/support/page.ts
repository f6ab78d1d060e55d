import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { arch, availableParallelism, cpus, totalmem, type } from "node:os";
import workerd from "workerd/package.json" with { type: "json" };
import { describeDuration, isoDay, nowSeconds } from "../../src/core/time.ts";

const PAGE = "docs/performance.md";
const GENERATED = /(<!-- measured -->\n)[\s\S]*(<!-- \/measured -->)/;

/** Where and when the table was measured. */
export function describeRun(seconds: number): string {
  const commit = execFileSync("git", ["describe", "--always", "--dirty"], { encoding: "utf8" }).trim();
  const cores = `${availableParallelism()} ${arch()} cores (${cpus()[0]?.model})`;
  return (
    `Measured on ${isoDay(nowSeconds())} at commit \`${commit}\`, in ${describeDuration(seconds)}: ` +
    `${type()}, ${cores}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.versions.node}, ` +
    `workerd ${workerd.version}. The nodes are simulated and the runtime is local.`
  );
}

export function writePage(measured: string): void {
  const page = readFileSync(PAGE, "utf8");
  if (!GENERATED.test(page)) throw new Error(`${PAGE} has lost its <!-- measured --> markers.`);
  writeFileSync(
    PAGE,
    page.replace(GENERATED, (_, open, close) => `${open}${measured}\n${close}`),
  );
}
