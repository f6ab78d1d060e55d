import { describe, expect, test } from "vitest";
import { redactor } from "../../src/core/secrets.ts";
import { readSettings } from "../../src/core/settings.ts";
import { instant } from "../../src/core/time.ts";

describe("a time", () => {
  test.each([
    "2025-06-30",
    "20250630",
    "2025-06-30T00:00",
    "2025-06-30 00:00:00",
    "2025-06-30t00:00:00.999z",
    "2025-06-30T04:00:00+04:00",
    "2025-06-30T04:00:00 04:00",
    "2025-06-29T19:00-05",
    "2025-06-30T05:30:00+0530",
    "1751241600",
    "1751241600999",
  ])("%s is read in UTC unless it names a zone", (text) => {
    expect(instant.parse(text)).toBe(1_751_241_600);
  });

  test.each([
    "2025-02-30",
    "30/06/2025",
    "2025-06-30T25:00",
    "17512416000000",
    "17512416000",
    "2025",
    "yesterday",
    "-1",
    "",
  ])("%j is refused, not guessed at", (text) => {
    expect(instant.safeParse(text).error.issues[0].message).toMatch(/^expected/);
  });
});

describe("settings", () => {
  test("have the documented defaults, and take blanks as unset", () => {
    expect(readSettings({ RPC_TIMEOUT: " ", LOG_LEVEL: "INFO", RPC_MAX_RETRIES: 6 })).toMatchObject({
      FINALITY_SECONDS: 900,
      RPC_TIMEOUT: 30,
      RPC_MAX_RETRIES: 6,
      RPC_MAX_BATCH_SIZE: 100,
      CYCLE_EVERY: 3_600,
      CYCLE_OFFSET: 17 * 60,
      LOG_LEVEL: "info",
      SELF_MIGRATE: true,
    });
  });

  test("that are wrong are all named at once, with their values", () => {
    expect(() => readSettings({ FINALITY_SECONDS: "15m", CLOUDFLARE_PLAN: "pro" })).toThrow(
      /FINALITY_SECONDS is "15m": expected a whole number.*CLOUDFLARE_PLAN is "pro": expected one of paid, free/,
    );
    expect(() => readSettings({ CYCLE_EVERY: "10m", CYCLE_OFFSET: "10m" })).toThrow(/CYCLE_OFFSET is "10m"/);
  });
});

test("a URL's key is removed from text whether it comes whole or in pieces", () => {
  const url = "https://someone:pass-word-1@node.example/v2/abcdef123456?apikey=zyxwvu987654";
  const redacted = redactor([url])(`${url} refused key abcdef123456, zyxwvu987654 and pass-word-1 on node.example/v2`);
  expect(redacted).toBe("[redacted] refused key [redacted], [redacted] and [redacted] on node.example/v2");
});
