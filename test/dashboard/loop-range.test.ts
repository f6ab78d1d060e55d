import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { analyticsOf } from "../../src/presets/loop/analytics.ts";
import { marketWithin } from "../../src/presets/loop/dashboard/market-range.ts";
import { addDays } from "../../src/presets/loop/days.ts";
import { marketRow } from "../loop/readers.ts";

function within(name, numbers) {
  const daily = numbers.map((number) =>
    marketRow(addDays("2025-06-01", number), { expected_liquidity: 1 + number, total_supply: 1 + number }),
  );
  return marketWithin({ underlying: {} }, { daily, vaults: {}, analytics: analyticsOf(daily, {}) }, name);
}

test("a sum of flows says how many days it lacks, also where they have no row", () => {
  expect(within("30d", range(60)).flowPhrase).toBe("in 30 days");
  expect(within("30d", [...range(40), ...range(45, 60)]).flowPhrase).toBe("in 30 days, without 6 unknown days");
  expect(within("30d", [...range(20), ...range(35, 60)]).flowPhrase).toBe("in 30 days, without 6 unknown days");
  expect(within("90d", range(60)).flowPhrase).toBe("in 90 days");
});

test("a change is not said to be of the whole range when its first day has no row", () => {
  expect(within("30d", range(60)).changePhrase).toBe("in 30 days");
  expect(within("90d", range(60)).changePhrase).toBe("since 1 Jun 2025");
});
