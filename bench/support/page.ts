import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { arch, availableParallelism, cpus } from "node:os";
import workerd from "workerd/package.json" with { type: "json" };
import { isoDay, nowSeconds } from "../../src/core/time.ts";

const PAGE = "docs/performance.md";
const END = "<!-- /measured -->";

/** When, where and on which code a run measures. */
export function describeRun(): string {
  const git = (...args: string[]) => execFileSync("git", args, { encoding: "utf8" }).trim();
  // What an earlier run has written to the page is no change to the code.
  const isDirty = git("diff", "--name-only", "HEAD", "--", ".", `:!${PAGE}`) !== "";
  const commit = `${git("describe", "--always")}${isDirty ? "-dirty" : ""}`;
  const cores = `${availableParallelism()} ${arch()} cores (${cpus()[0]?.model})`;
  return `on ${isoDay(nowSeconds())} at \`${commit}\`, with ${cores} and workerd ${workerd.version}`;
}

/** Replaces one benchmark's part of the page, or adds it after the others. */
export function writeSection(name: string, section: string): void {
  const page = readFileSync(PAGE, "utf8");
  if (!page.includes(END)) throw new Error(`${PAGE} has lost its marker ${END}.`);
  const marker = `<!-- ${name} -->`;
  const start = page.indexOf(page.includes(marker) ? marker : END);
  const end = page.includes(marker) ? page.indexOf("<!--", start + marker.length) : start;
  writeFileSync(PAGE, `${page.slice(0, start)}${marker}\n${section}\n\n${page.slice(end)}`);
}
