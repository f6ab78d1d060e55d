import { expect, test } from "vitest";
import { evm, isEvm } from "../../src/chains/evm/state/source.ts";
import { subtract } from "../../src/core/ranges.ts";
import { reconcile } from "../../src/sync/grid/config-change.ts";
import { countPoints, rangesOf } from "../../src/sync/grid/grid.ts";
import { compactFailed, planPoints } from "../../src/sync/grid/plan.ts";
import { withAnchors } from "../../src/sync/grid/reorg.ts";
import { spanOf, withOutcomes, withSpans } from "../../src/sync/grid/state.ts";
import { missingPoints } from "../../src/sync/grid/status.ts";
import { address, view } from "../sim/fixtures.ts";

const MINUTE = 60;
const NOW = 1_800_000_000;
const series = [{ id: "x", address: address(1), call: view("x()"), decimals: 0, startBlock: 1 }];
const source = evm({ id: "chain", chainId: 1, rpcUrlsVar: "URLS", interval: "1m", series });
const { coverageKey } = source.series[0];

/** Plans and settles points as steps do, until nothing untried is left. */
function backFill(state, until, isUnreadable) {
  for (;;) {
    const { times, isRetry } = planPoints(state, missingPoints(state, until), 20_000, until);
    if (isRetry) return state;
    const next = withOutcomes(
      state,
      times.filter((ts) => !isUnreadable(ts)),
      times.filter(isUnreadable),
    );
    state = { ...next, failed: compactFailed(next.failed, missingPoints(next, until)) };
  }
}

const withDays = (days) =>
  withSpans(
    reconcile(null, source, 0),
    new Map([[coverageKey, { firstBlock: 1, from: NOW - days * 86_400, until: null }]]),
  );

test("14,400 scattered unreadable points hold back neither older history nor new points", () => {
  const isUnreadable = (ts) => ts < NOW && ts % (10 * MINUTE) === MINUTE;
  const state = backFill(backFill(withDays(100), NOW, isUnreadable), NOW + 5 * MINUTE, isUnreadable);
  const missing = missingPoints(state, NOW + 5 * MINUTE);
  expect(countPoints(missing, MINUTE)).toBe(14_400);
  expect(missing.every(([ts]) => isUnreadable(ts))).toBe(true);
  expect(subtract(missing, state.failed)).toEqual([]);
  expect(JSON.stringify(state).length).toBeLessThan(400_000);
});

test("with more gaps than a row can list, older history waits and new points go on", () => {
  const state = backFill(withDays(365), NOW, (ts) => ts % (2 * MINUTE) === 0);
  expect(JSON.stringify(state).length).toBeLessThan(1_500_000);
  const plan = planPoints(state, missingPoints(state, NOW + MINUTE), 100, NOW + MINUTE);
  expect(plan).toEqual({ times: [NOW], isRetry: false });
});

test("anchors stay few, and one always lies not far below any recent point", () => {
  let state = withDays(1);
  for (let point = 1; point <= 5_000; point++) {
    state = withAnchors(state, [{ ts: point * MINUTE, block: point, hash: "" }]);
    const ages = state.anchors.map(({ block }) => point - block).toReversed();
    const isSpread = ages.every((age, index) => age <= 4 * (ages[index - 1] ?? 0) + 4);
    if (!isSpread || ages[0] !== 0 || ages.length > 14) expect.fail(`At ${point}: ${ages}`);
  }
  expect(state.anchors[0].block).toBe(1);
});

test("the first version of the state keeps its points, gaps and open spans", () => {
  const [held, lost] = [rangesOf([NOW], MINUTE), rangesOf([NOW - MINUTE], MINUTE)];
  const span = { firstBlock: 1, from: NOW - MINUTE, until: null };
  const cohorts = [{ addedAt: 0, held, lost, spans: { [coverageKey]: { ...span, doubt: "unknown" } } }];
  const state = source.upgradeState({ interval: MINUTE, cohorts, synced: true, rereads: held }, 1);
  expect(state).toMatchObject({ synced: true, rereads: held, anchors: [], groups: [{ stored: held, lost }] });
  expect(spanOf(state, source.series[0])).toEqual({ ...span, provisional: "unknown" });
  expect(missingPoints(state, NOW + 2 * MINUTE)).toEqual([[NOW + MINUTE, NOW + 2 * MINUTE]]);
});

test("a stream of an EVM chain is not taken for a sampled source", () => {
  expect([isEvm(source), isEvm({ kind: "stream", identity: source.identity })]).toEqual([true, false]);
});
