// @module-tag slow
// Each TypeScript example of the manual becomes a file, in a folder for its page.
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { loadConfig } from "../../src/cli/local/bundle.ts";
import * as library from "../../src/index.ts";
import { launch, ROOT, scratch } from "../cli/support/process.ts";
import { examplesOf, MANUAL, read } from "./pages.ts";

const from = (path, names) => Object.fromEntries(names.map((name) => [name, `import { ${name} } from "${path}";`]));

const givenNames = [...read("test/docs/given.ts").matchAll(/^export const (\w+)/gm)].map(([, name]) => name);

/** What any example may use without declaring it. */
const GIVEN = {
  ...from("../given.ts", givenNames),
  ...from(join(ROOT, "bench/support/worker.ts"), ["startWorker"]),
  Benchmark: `import type { Benchmark } from "${ROOT}/bench/support/benchmark.ts";`,
  app: 'declare const app: import("tidemark").Api;',
  client: `declare const client: ReturnType<
    typeof import("tidemark/client").createClient<typeof import("./tidemark.config.ts").default>>;`,
  host: 'declare const host: import("tidemark/kit").Host;',
  request: "declare const request: Request;",
  spec: `declare const spec: import("${ROOT}/src/sim/evm/spec.ts").ChainSpec;`,
  store: 'declare const store: import("tidemark/exchange").WalStore;',
};

/** An example without imports is an excerpt. One with imports has to have them all. */
const IMPORTS = {
  ...from("tidemark", Object.keys(library)),
  ...from("tidemark/lending", ["lending"]),
  ...from("tidemark/exchange", ["exchange"]),
};

function completed(example) {
  const code = example
    .replace(/(\w+)\(\{\s*\/\* … \*\//g, "$1({ ...OMITTED.$1,")
    .replace('"./src/index.ts"', '"tidemark"')
    .replaceAll('"0x…"', `"0x${"1".repeat(40)}"`);
  const lacks = (name) =>
    new RegExp(`\\b${name}\\b`).test(code) && !new RegExp(`(const|function|^import .*) ${name}\\b`, "m").test(code);
  const lines = Object.entries({ ...GIVEN, ...(!/^import /m.test(code) && IMPORTS) }).filter(([name]) => lacks(name));
  return [code, ...lines.map(([, line]) => line), "export {};"].join("\n");
}

const named = (page) => examplesOf(page, "ts").filter(({ name }) => name);

const folder = scratch();
const examples = MANUAL.flatMap((page) =>
  examplesOf(page, "ts", "tsx").map(({ code, language }, place) => ({
    file: `${basename(page, ".md")}/example-${place + 1}.${language}`,
    // A dashboard page lies in a checkout.
    code: completed(code).replaceAll("../../../dashboard", join(ROOT, "src/dashboard")),
  })),
);

beforeAll(() => {
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"), "junction");
  copyFileSync("test/docs/given.ts", join(folder, "given.ts"));
  for (const page of MANUAL) {
    const own = join(folder, basename(page, ".md"));
    mkdirSync(own);
    // An example may import a file of any page. Its own page's comes first, and then the tutorial's.
    for (const { name, code } of [...MANUAL, "docs/tutorial.md", page].flatMap(named)) {
      writeFileSync(join(own, name), completed(code));
    }
  }
  for (const { file, code } of examples) writeFileSync(join(folder, file), code);
});

test("every example type-checks", async () => {
  const entries = Object.entries(JSON.parse(read("package.json")).exports).map(([entry, built]) => [
    entry.replace(".", "tidemark"),
    [join(ROOT, built.replace(/dist(.*)\.js$/, "src$1.ts"))],
  ]);
  // The dashboard's options are the Worker's, with JSX and the browser's types.
  const tsconfig = {
    extends: join(ROOT, "src/dashboard/tsconfig.json"),
    compilerOptions: { paths: Object.fromEntries(entries) },
    include: [],
    files: [
      join(ROOT, "src/store/sql.d.ts"),
      join(ROOT, "src/dashboard/style/css.d.ts"),
      ...examples.map(({ file }) => file),
    ],
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(tsconfig));
  expect(examples.length).toBeGreaterThan(30);
  const { stdout, code } = await launch(join(ROOT, "node_modules/.bin/tsc"), [], { cwd: folder }).ended;
  expect(stdout).toBe("");
  expect(code).toBe(0);
});

test("every config and source loads, and the test of a handler passes", async () => {
  const runnable = examples.filter(({ code }) => /\b(defineConfig|evm|evmEvents|exchange|testHandlers)\(/.test(code));
  expect(runnable.length).toBeGreaterThan(20);
  // One bundle for all, as a config whose `sources` say how each went.
  const loads = runnable.map(
    ({ file }) => `import("./${file}").then(() => null, (error) => "${file}: " + error.message)`,
  );
  writeFileSync(join(folder, "all.ts"), `export default { sources: await Promise.all([${loads}]) };`);
  const { sources: failures } = await loadConfig(join(folder, "all.ts"));
  expect(failures.filter(Boolean)).toEqual([]);
});
