import { globSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

/** What each folder of `src` may import, besides itself. The files at the top wire the rest together. */
const MAY_IMPORT = {
  core: [],
  net: ["core"],
  store: ["core"],
  runtime: ["store", "net", "core"],
  sync: ["runtime", "store", "net", "core"],
  exports: ["sync", "runtime", "store", "net", "core"],
  server: ["exports", "sync", "runtime", "store", "core"],
  chains: ["sync", "runtime", "store", "net", "core"],
  presets: ["dashboard", "chains", "server", "exports", "sync", "runtime", "store", "net", "core", "config.ts"],
  dashboard: ["server", "exports", "sync", "runtime", "core"],
  sim: ["presets", "chains", "sync", "runtime", "net", "core"],
  cli: ["sim", "dashboard", "presets", "chains", "server", "sync", "runtime", "net", "core", "config.ts"],
};

const imports = globSync("src/**/*.{ts,tsx}").flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map(([, path]) => ({
    from: file.split("/").slice(1),
    to: posix.join(posix.dirname(file), path).split("/").slice(1),
  })),
);

const listed = (some) => some.map(({ from, to }) => `${from.join("/")} imports ${to.join("/")}`);

test("imports point one way", () => {
  expect(imports.length).toBeGreaterThan(500);
  const crossing = imports.filter(({ from: [from], to: [to] }) => to && from !== to && !to.endsWith(".sql"));
  expect(listed(crossing.filter(({ from: [from], to: [to] }) => MAY_IMPORT[from]?.includes(to) === false))).toEqual([]);
});

test("no chain knows another, and no preset another", () => {
  const siblings = imports.filter(({ from, to }) => ["chains", "presets"].includes(from[0]) && from[0] === to[0]);
  expect(listed(siblings.filter(({ from, to }) => from[1] !== to[1]))).toEqual([]);
});

test("the command line reaches the chains through one file", () => {
  const reached = imports.filter(({ from, to }) => from[0] === "cli" && to[0] === "chains");
  expect(new Set(reached.map(({ to }) => to.join("/")))).toEqual(new Set(["chains/evm/inspect.ts"]));
});

test("the Worker carries every migration", () => {
  const carried = readFileSync("src/store/d1/migrations.ts", "utf8").match(/(?<=^ {2}")[^"]+/gm);
  expect(carried).toEqual(readdirSync("migrations").filter((file) => file.endsWith(".sql")));
});
