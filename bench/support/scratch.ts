import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const root = mkdtempSync(join(tmpdir(), "tidemark-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

/** An empty directory that lasts until the run ends. */
export const scratchDirectory = (): string => mkdtempSync(join(root, "/"));
