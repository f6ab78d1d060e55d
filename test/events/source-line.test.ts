import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { bundleWorker } from "../../src/cli/local/bundle.ts";
import { LINE_TABLE, sourceLine } from "../../src/core/source-line.ts";

const CONFIG = `import { defineConfig, erc20Abi, evmEvents } from "tidemark";

// Comments and types take lines that the bundle lacks.
type Unused = string;

const on = {
  "Token:Transfer": () => {
    throw new Error("on line eight");
  },
};
const contracts = { Token: { abi: erc20Abi } };
export default defineConfig({ sources: [evmEvents({ id: "x", chainId: 1, rpcUrlsVar: "URLS", contracts, on })] });
`;

const failedAt = (...frames) => ({ stack: ["Error: no", ...frames.map((frame) => `    at ${frame}`)].join("\n") });

test("a line of the bundle is traced to the user's file, past the library's frames", { tags: "slow" }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "my.config.ts"), CONFIG);
  const lines = (await bundleWorker("src/main.ts", join(folder, "my.config.ts"))).code.trimEnd().split("\n");
  vi.stubGlobal(LINE_TABLE, JSON.parse(/= (.*);/.exec(lines.at(-1))[1]));
  onTestFinished(() => void vi.unstubAllGlobals());

  const lineOf = (text) => lines.findIndex((line) => line.includes(text)) + 1;
  const error = failedAt(
    `refuse (script:${lineOf("function refuseConflicts")}:3)`,
    `script:${lineOf("on line eight")}:11`,
  );
  expect(sourceLine(error, "Token:Transfer")).toMatch(/my\.config\.ts:8$/);
});

test("in a bundle without a line table, the handler's own frame is named", () => {
  const error = failedAt("refuse (main.js:10:3)", "async Token:Transfer (main.js:200:5)", "runHandler (main.js:30:1)");
  expect(sourceLine(error, "Token:Transfer")).toBe("main.js:200");
});
