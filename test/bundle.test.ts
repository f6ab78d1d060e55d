import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { bundleWorker } from "../src/cli/local/bundle.ts";

// The limits leave an eighth to grow by, and are far below Cloudflare's: they catch a library pulled in by accident.
test.each([
  ["tidemark.config.ts", 600_000, ["chains/evm", "presets/loop"]],
  ["examples/lending.config.ts", 700_000, ["chains/soroban", "presets/lending"]],
  ["examples/exchange.config.ts", 590_000, ["chains/canton", "chains/wal", "presets/exchange"]],
])("the Worker of %s is small, and holds only what the config names", async (config, maxBytes, folders) => {
  const { code } = await bundleWorker("src/main.ts", config);
  expect(gzipSync(code).length).toBeLessThanOrEqual(maxBytes);
  // The bundler heads the code that it keeps of each file with the file's path.
  const bundled = code.match(/(?<=^\/\/ src\/)((chains|presets)\/\w+|sim|cli|dashboard)/gm);
  expect(new Set(bundled)).toEqual(new Set(folders));
  expect(code).not.toMatch(/^\/\/ (src\/store\/postgres|node_modules\/pg)/m);
});

test("the client imports no package", async () => {
  const options = { entryPoints: ["src/client/index.ts"], bundle: true, write: false, metafile: true, minify: true };
  const { metafile, outputFiles } = await build({ ...options, format: "esm", platform: "browser" });
  expect(Object.keys(metafile.inputs).filter((file) => !file.startsWith("src/"))).toEqual([]);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(4_000);
});
