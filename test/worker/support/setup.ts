// Runs before each test file. Files share one workerd and its modules, so hooks for every test belong here:
// a hook at the top of a module that tests import would serve only the first file to import it.
import { afterAll, afterEach, beforeEach, expect, vi } from "vitest";
import { clock, NOW } from "./clock.ts";
import { cloud } from "./cloud.ts";
import { endTest } from "./deployment.ts";
import "./pool.ts";

// The Free plan's rows are released through the day, so a test must not depend on the hour at which it is run.
beforeEach(() => clock.set(NOW));

afterEach(async () => {
  await endTest();
  expect(cloud.refusals.splice(0), "limits of the cloud that were hit").toEqual([]);
});

afterAll(() => vi.unstubAllGlobals());
