// What restore makes of a folder that has been through editors, archives and other systems. No Worker is started.
import { existsSync, mkdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readManifest, writeData, writeManifest } from "../../src/cli/backup/folder.ts";
import { Journal } from "../../src/cli/backup/journal.ts";
import { command } from "./support/in-process.ts";
import { scratch } from "./support/process.ts";

async function smallBackup() {
  const cwd = scratch();
  const folder = join(cwd, "copy");
  const journal = new Journal(folder);
  const file = await writeData(folder, Buffer.from("line\nline\n"));
  const objects = [
    { key: "é", etag: "1", metadata: { httpMetadata: {}, customMetadata: { b: "1", a: "2" } }, ...file },
  ];
  const empty = { progress: [], declarations: [], memory: [], tables: [], pages: [] };
  await writeManifest(folder, {
    version: "1",
    createdAt: "now",
    simulated: false,
    configured: ["a"],
    ...empty,
    objects,
  });
  journal.close([file]);
  const manifest = join(folder, "backup.json");
  const edit = (change) => writeFileSync(manifest, change(readFileSync(manifest, "utf8")));
  return { cwd, folder, manifest, edit, data: join(folder, "data", file.sha256) };
}

const reversed = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).toReversed()) : value;

test.each([
  ["CRLF and a byte-order mark", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["another layout and order", (text) => JSON.stringify(JSON.parse(text), reversed, "\t")],
])("a manifest saved with %s is the same", async (_, change) => {
  const { folder, edit } = await smallBackup();
  const before = readManifest(folder);
  edit(change);
  writeFileSync(join(folder, "data/.DS_Store"), "");
  expect(readManifest(folder)).toEqual(before);
});

test.each([
  ["There is no folder", ({ folder }) => rmSync(folder, { recursive: true })],
  ["has no backup.json", ({ manifest }) => rmSync(manifest)],
  ["is not a JSON object", ({ manifest }) => truncateSync(manifest, 100)],
  ["backup.json does not match its checksum", ({ edit }) => edit((text) => text.replace('"now"', '"then"'))],
  ["newer format 2", ({ edit }) => edit((text) => text.replace('"format": 1', '"format": 2'))],
  ["is missing", ({ data }) => rmSync(data)],
  ["has 4 of 10 bytes", ({ data }) => truncateSync(data, 4)],
  ["does not match its checksum", ({ data }) => writeFileSync(data, "LINE\nline\n")],
])("restore says `%s` before it starts a Worker", async (cause, damage) => {
  const made = await smallBackup();
  damage(made);
  expect(await command("restore copy", made)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  expect(existsSync(join(made.cwd, ".tidemark"))).toBe(false);
});

test("backup overwrites nothing, and restore deletes nothing unasked", async () => {
  const made = await smallBackup();
  mkdirSync(join(made.cwd, "papers/data"), { recursive: true });
  for (const [line, cause] of [
    ["backup copy", "already holds a finished backup"],
    ["backup papers", "is not empty"],
    ["backup copy/backup.json", "is a file"],
    ["restore copy/backup.json", "is a file"],
    ["restore copy --replace", "Add --yes"],
    ["restore copy --replace --state new", "and all in Postgres"],
    [["backup", ""], "name is empty"],
  ]) {
    expect(await command(line, made), String(line)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  }
});

test("a resumed backup trusts neither half a line of its journal nor a damaged file", async () => {
  const folder = join(scratch(), "copy");
  const first = new Journal(folder);
  for (const name of ["whole", "damaged"]) first.add(name, await writeData(folder, Buffer.from(name)));
  truncateSync(join(folder, "data", (await first.find("damaged")).sha256), 1);
  writeFileSync(join(folder, "unfinished.jsonl"), '{"request":"cut","got":{"sh', { flag: "a" });
  new Journal(folder).add("later", await writeData(folder, Buffer.from("later")));

  const resumed = new Journal(folder);
  const sizes = ["whole", "damaged", "cut", "later"].map(async (name) => (await resumed.find(name))?.size);
  expect(await Promise.all(sizes)).toEqual([5, undefined, undefined, 5]);
});
