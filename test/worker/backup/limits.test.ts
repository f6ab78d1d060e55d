import { expect, test } from "vitest";
import { deployIdle, idleSource } from "../events/tables-support.ts";
import { ADMIN } from "../support/deployment.ts";

test.each(["/admin/backup/rows", "/admin/restore/rows"])("%s refuses over 100 MB without reading it", async (path) => {
  const worker = await deployIdle([idleSource("a", {})]);
  const post = (length) =>
    worker.fetch(path, { method: "POST", body: "{}", headers: { ...ADMIN, "Content-Length": String(length) } });
  expect((await post(100_000_000)).status).toBe(400);
  expect((await (await post(100_000_001)).json()).error.code).toBe("too_large");
});
