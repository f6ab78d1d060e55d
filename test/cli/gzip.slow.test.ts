// @module-tag slow
import { once } from "node:events";
import { get } from "node:http";
import { buffer } from "node:stream/consumers";
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { omit } from "es-toolkit";
import { beforeAll, expect, test } from "vitest";
import { realProject } from "./support/instance.ts";
import { start, URL_PRINTED, until } from "./support/process.ts";

let url;

beforeAll(async () => {
  const { cwd, json } = await realProject();
  await json("run");
  [url] = await start(["schedule", "--port", "0", "--no-run-now"], { cwd }).printed(URL_PRINTED);
});

/** The answer as it travels, which `fetch` would unpack. */
async function ask(path, encoding, headers) {
  const request = get(url + path, { headers: { ...headers, ...(encoding && { "Accept-Encoding": encoding }) } });
  const [response] = await once(request, "response");
  return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
}

const withoutAges = (body) => String(body).replace(/"(age|lag)Seconds":\d+/g, "");

const FILE = "/data/series.supply.json";

test.each([FILE, "/v1/series/supply", "/v1/series/supply?format=csv"])("%s is the same gzipped", async (path) => {
  const plain = await ask(path, "identity");
  expect(plain.body.length).toBeGreaterThan(10_000);
  for (const _ of ["made", "cached"]) {
    const { status, headers, body } = await ask(path, "gzip, deflate, br");
    expect([status, headers["content-encoding"]]).toEqual([200, "gzip"]);
    // What workerd compresses by itself has no length.
    expect(Number(headers["content-length"])).toBe(body.length);
    expect(withoutAges(gunzipSync(body))).toBe(withoutAges(plain.body));
    const own = ["content-length", "date", "etag", "tidemark-age-seconds", "tidemark-lag-seconds"];
    expect(headers).toMatchObject(omit(plain.headers, own));
  }
});

test("a gzipped file that is cached goes on ageing", async () => {
  const age = async () => JSON.parse(gunzipSync((await ask(FILE, "gzip")).body)).freshness.ageSeconds;
  const first = await age();
  await until(async () => (await age()) > first);
});

test("a client that takes no gzip, or prefers Brotli, gets what it asks for", async () => {
  const text = withoutAges((await ask(FILE, "identity")).body);
  for (const encoding of [undefined, "gzip;q=0", "deflate"]) {
    expect(withoutAges((await ask(FILE, encoding)).body)).toBe(text);
  }
  expect(withoutAges(brotliDecompressSync((await ask(FILE, "br, gzip")).body))).toBe(text);
});

test("a client that has the answer gets no body", async () => {
  const path = "/v1/series/supply?format=csv";
  const { etag } = (await ask(path, "gzip")).headers;
  const { status, body } = await ask(path, "gzip", { "If-None-Match": etag });
  expect([status, body.length]).toEqual([304, 0]);
});
