import { describe, expect, test } from "vitest";
import { alertsOf } from "../src/exports/alerts/config.ts";
import { messageBody } from "../src/exports/alerts/describe.ts";
import { advance, firstRecord } from "../src/exports/alerts/record.ts";
import { checkWebhooks } from "../src/exports/alerts/variables.ts";
import { judge } from "../src/exports/alerts/verdict.ts";
import { defineConfig, evm } from "../src/index.ts";

const HOUR = 3_600;
const price = { id: "price", address: `0x${"11".repeat(20)}`, call: "function p() view returns (int256)", decimals: 1 };
const sources = [evm({ id: "chain", chainId: 1, rpcUrlsVar: "RPC_URLS", series: [price] })];
const base = { id: "watch", series: "price", webhookVar: "HOOK" };
const configWith = (...rules) => defineConfig({ sources, alerts: rules.map((rule) => ({ ...base, ...rule })) });

describe("loading", () => {
  test.each([
    [[{ series: "prise", below: 1 }], /alerts\[0\] \(watch\): there is no series prise.*price/],
    [[{}], /one of above, below and change/],
    [[{ above: 2, below: 1 }], /one of above, below and change/],
    [[{ below: "1" }], /alerts\[0\].below is "1": expected a number/],
    [[{ above: Number.NaN }], /alerts\[0\].above/],
    [[{ change: 0.1 }], /change and within go together/],
    [[{ change: -0.1, within: "1h" }], /a share above zero/],
    [[{ change: 0.1, within: "5m" }], /within must be at least 1h/],
    [[{ below: 1, for: "9999d" }], /look back on \d+ points/],
    [[{ below: 1, four: "2h" }], /has no option four/],
    [[{ below: 1 }, { above: 1 }], /alerts\[1\] \(watch\): alerts\[0\] has that id/],
  ])("refuses %j", (rules, message) => {
    expect(() => configWith(...rules)).toThrow(message);
  });

  test("a URL is never repeated, wherever it is wrongly put", () => {
    const withoutKey = (message) => new RegExp(`^(?!.*s3cret).*${message}`, "s");
    const url = "https://hooks.example/s3cret";
    expect(() => configWith({ below: 1, webhookVar: url })).toThrow(withoutKey("not a variable's name"));
    expect(() => configWith({ below: 1, webhook: url })).toThrow(withoutKey("has no option webhook"));
    expect(() => checkWebhooks(configWith({ below: 1 }), { HOOK: url.slice(8) })).toThrow(
      withoutKey("HOOK is not one"),
    );
    expect(() => checkWebhooks(configWith({ below: 1 }), {})).toThrow("HOOK is not set");
  });
});

/** Feeds hourly points one by one, in tenths. Undefined is a hole. Gives each state, with its message if there is one. */
function follow(rule, readings) {
  const [alert] = alertsOf(configWith(rule));
  const samples = readings.flatMap((reading, hour) =>
    reading === undefined ? [] : { ts: hour * HOUR, reading: String(reading) },
  );
  let record = firstRecord(alert.rule, 0);
  return judge(alert, samples, 0)
    .map((verdict) => {
      const next = advance(record, verdict, 0);
      record = next.record;
      return [record.state, next.event].filter(Boolean).join(":");
    })
    .join(" ");
}

test.each([
  [{ above: 1 }, [10, 11, 12, 10, 9], "ok firing:firing firing ok:cleared ok"],
  [{ below: 0 }, [0, -1, 1], "ok firing:firing ok:cleared"],
  [{ below: 1, for: "2h" }, [9, 9, 10, 9, 9, 9, 10], "pending pending ok pending pending firing:firing ok:cleared"],
  [{ below: 1, for: "1h" }, [9, undefined, 9, 9, undefined, 9], "pending pending firing:firing firing"],
  [{ change: 0.1, within: "2h" }, [10, 10, 9, 9, 9, 10], "no-value ok firing:firing firing ok:cleared firing:firing"],
  [{ change: 0.1, within: "2h" }, [100, 106, 112], "no-value ok firing:firing"],
  [{ change: 0.5, within: "1h" }, [0, 0, 1], "no-value ok firing:firing"],
  [{ change: 3, within: "3h" }, [0, -10, 10, 10], "no-value firing:firing firing firing"],
  [{ change: 3, within: "3h" }, [10, -10, 1, 10], "no-value ok ok firing:firing"],
  [{ below: 1 }, [10, "reverted", "reverted", 10], "ok no-value:no-value no-value ok:recovered"],
  [
    { below: 1 },
    [9, "no-code", 9, "no-code", 10],
    "firing:firing no-value:no-value firing:recovered no-value:no-value ok:cleared",
  ],
])("%j on %j", (rule, readings, states) => {
  expect(follow(rule, readings)).toBe(states);
});

test("a message is text for Slack and Discord, in which a unit can neither mention nor link", () => {
  const [{ rule }] = alertsOf(configWith({ id: "a_b_c", below: 1e21, for: "2h" }));
  const { record } = advance(firstRecord(rule, 0), { state: "firing", ts: HOUR, value: "0.5" }, 2 * HOUR);
  const body = JSON.parse(messageBody("firing", record, "`<!here>@everyone\n[$](x)*"));
  expect(body).toMatchObject({
    event: "firing",
    alert: "a_b_c",
    series: "price",
    value: "0.5",
    below: 1e21,
    for: 7_200,
  });
  expect(body).toMatchObject({ content: body.text, allowed_mentions: { parse: [] } });
  expect(body.text).toBe(
    "Alert `a_b_c` is firing. Rule: `price` below 1000000000000000000000 for 2h. Value: `0.5 hereeveryone$x` at 1970-01-01T01:00:00Z.",
  );
});
