import { globSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

/** What each folder of `src` may import, besides itself. The files at the top wire the rest together. */
const MAY_IMPORT = {
  store: [],
  engine: ["store"],
  exports: ["engine", "store", "config.ts"],
  api: ["exports", "engine", "store", "config.ts"],
  sources: ["api", "engine", "store", "config.ts"],
  protocols: ["sources", "api", "exports", "engine", "store", "config.ts"],
  dashboard: ["protocols", "sources", "api", "exports", "engine"],
  sim: ["protocols", "sources", "engine"],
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

test("no source knows another, and no protocol another", () => {
  const siblings = imports.filter(({ from, to }) => ["sources", "protocols"].includes(from[0]) && from[0] === to[0]);
  expect(listed(siblings.filter(({ from, to }) => from[1] !== to[1]))).toEqual([]);
});

test("the Worker carries every migration", () => {
  const carried = readFileSync("src/store/migrations.ts", "utf8").match(/(?<=^ {2}")[^"]+/gm);
  expect(carried).toEqual(readdirSync("migrations").filter((file) => file.endsWith(".sql")));
});
