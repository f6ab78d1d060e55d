import { expect, onTestFinished, test, vi } from "vitest";
import { startCron } from "../../src/cli/local/cron.ts";
import { readSettings } from "../../src/core/settings.ts";

test("stopping the cron waits for every tick under way, so that none comes after the pause", async () => {
  vi.useFakeTimers({ now: new Date("2026-06-01T12:00:30Z") });
  onTestFinished(() => vi.useRealTimers());
  const endings = [];
  const cron = startCron(() => new Promise((end) => endings.push(end)), readSettings({}));
  await vi.advanceTimersByTimeAsync(120_000);

  const onStopped = vi.fn();
  cron.stop().then(onStopped);
  endings[1]();
  await vi.advanceTimersByTimeAsync(120_000);
  expect(endings).toHaveLength(2);
  expect(onStopped).not.toHaveBeenCalled();

  endings[0]();
  await vi.advanceTimersByTimeAsync(0);
  expect(onStopped).toHaveBeenCalled();
});
