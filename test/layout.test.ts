import { globSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

const ENGINE = ["sync", "runtime", "store", "net", "core"];

/** What each folder of `src` may import, besides itself. The files at the top wire the rest together. */
const MAY_IMPORT = {
  core: [],
  net: ["core"],
  store: ["core"],
  runtime: ["store", "net", "core"],
  sync: ["runtime", "store", "net", "core"],
  chains: ENGINE,
  exports: ENGINE,
  server: ["exports", ...ENGINE],
  presets: ["dashboard", "chains", "server", "exports", "config.ts", ...ENGINE],
  client: ["server", "sync", "runtime", "net", "core"],
  dashboard: ["server", "exports", "sync", "runtime", "core"],
  sim: ["presets", "chains", ...ENGINE],
  cli: [
    "chains/evm/inspect.ts",
    "presets/loop/market-list.ts",
    "sim",
    "dashboard",
    "server",
    "exports",
    "config.ts",
    ...ENGINE,
  ],
};

/** Type imports included, as paths within `src`. */
const imports = globSync("src/**/*.{ts,tsx}").flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map(([, path]) => ({
    from: posix.relative("src", file),
    to: posix.relative("src", posix.join(posix.dirname(file), path)),
  })),
);

const listed = (some) => some.map(({ from, to }) => `${from} imports ${to}`);
const folder = (path, depth = 1) => path.split("/").slice(0, depth).join("/");

test("imports point one way", () => {
  expect(imports.length).toBeGreaterThan(500);
  const folders = readdirSync("src", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(new Set(Object.keys(MAY_IMPORT))).toEqual(new Set(folders.map(({ name }) => name)));

  const crossing = imports.filter(({ from, to }) => folder(from) !== folder(to) && !to.endsWith(".sql"));
  const isAllowed = ({ from, to }) => MAY_IMPORT[folder(from)]?.some((one) => one === folder(to) || one === to) ?? true;
  expect(listed(crossing.filter((one) => !isAllowed(one)))).toEqual([]);
});

test("no chain knows another, and no preset another", () => {
  const siblings = imports.filter(({ from, to }) => /^(chains|presets)\//.test(from) && folder(from) === folder(to));
  expect(listed(siblings.filter(({ from, to }) => folder(from, 2) !== folder(to, 2)))).toEqual([]);
});

test("no file imports itself through others", () => {
  const importsOf = Map.groupBy(imports, ({ from }) => from);
  const finished = new Set();
  const cycles = [];
  function visit(file, path) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    if (path.includes(file) || finished.has(file)) return;
    for (const { to } of importsOf.get(file) ?? []) visit(to, [...path, file]);
    finished.add(file);
  }
  for (const file of importsOf.keys()) visit(file, []);
  expect(cycles).toEqual([]);
});

test("only the store names D1's binding or writes its dialect", () => {
  const D1 =
    /D1Database|D1Result|drizzle-orm\/d1|json_each|json_extract|->>|REPLACE INTO|INDEXED BY|(?:BY|WHERE|SELECT) rowid|sqlite_schema/;
  const files = globSync("src/**/*.ts", { exclude: ["src/store/{d1,postgres}/**", "src/store/open.ts"] });
  expect(files.filter((file) => D1.test(readFileSync(file, "utf8")))).toEqual([]);
});

test("the Worker carries every migration", () => {
  const carried = readFileSync("src/store/d1/migrations.ts", "utf8").match(/(?<=^ {2}")[^"]+/gm);
  expect(carried).toEqual(readdirSync("migrations").filter((file) => file.endsWith(".sql")));
});
