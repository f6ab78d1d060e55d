import { createHash } from "node:crypto";
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { mirror } from "../../src/cli/mirror.ts";
import { scratch } from "./support/process.ts";

/** Each file holds its own URL. */
function file(name, more = {}) {
  const url = `/archive/${name}`;
  const sha256 = createHash("sha256").update(url).digest("hex");
  return { url, path: `trade/date=2027-01/${name}.parquet`, rows: 1, bytes: url.length, sha256, ...more };
}

const manifestOf = (...files) => ({ tables: { trade: { files } }, hasToken: false });
const serve = async (url) => Buffer.from(url);
const names = (folder) =>
  globSync("**/*.parquet", { cwd: folder })
    .map((path) => /(\w+)\.parquet/.exec(path)[1])
    .sort();

test("it fetches only what is new or damaged, and removes only what it has put there", async () => {
  const folder = scratch();
  await mirror(manifestOf(file("a"), file("b"), file("c")), folder, serve);
  writeFileSync(join(folder, file("mine").path), "the user's own");
  writeFileSync(join(folder, file("c").path), "/archive/x");
  const download = vi.fn(serve);
  expect(await mirror(manifestOf(file("a"), file("c"), file("d")), folder, download)).toEqual({
    fetched: 2,
    removed: 1,
  });
  expect(download.mock.calls.flat().sort()).toEqual(["/archive/c", "/archive/d"]);
  expect(names(folder)).toEqual(["a", "c", "d", "mine"]);
});

test("an export that is cut short changes nothing, and the next one carries on", async () => {
  const folder = scratch();
  const before = manifestOf(file("a"));
  await mirror(before, folder, serve);
  const after = manifestOf(file("b"), file("c"));
  const cutShort = async (url) => (url.endsWith("c") ? Buffer.from("/arch") : serve(url));
  await expect(mirror(after, folder, cutShort)).rejects.toThrow("/archive/c arrived damaged");
  expect(names(folder)).toEqual(["a"]);
  expect(JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8"))).toEqual(before);
  expect(await mirror(after, folder, serve)).toEqual({ fetched: 1, removed: 1 });
  expect(names(folder)).toEqual(["b", "c"]);
});

test("it keeps private files from a run without the token, and leaves what is not a mirror alone", async () => {
  const folder = scratch();
  await mirror({ ...manifestOf(file("a", { private: true })), hasToken: true }, folder, serve);
  await expect(mirror(manifestOf(file("b")), folder, serve)).rejects.toThrow("READ_TOKEN");
  expect(names(folder)).toEqual(["a"]);

  const other = join(scratch(), "app");
  mkdirSync(other);
  writeFileSync(join(other, "manifest.json"), '{"name": "An app"}');
  await expect(mirror(manifestOf(file("a")), other, serve)).rejects.toThrow("not the manifest of an archive");
  const outside = file("a", { path: "../date=1/a.parquet" });
  await expect(mirror(manifestOf(outside), scratch(), serve)).rejects.toThrow("not the archive's");
});
