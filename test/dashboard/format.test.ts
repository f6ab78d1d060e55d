import { expect, test } from "vitest";
import { amount, dateTime, duration, exact, percent, signed } from "../../src/dashboard/format.ts";

test.each([
  [amount(null, "WETH"), "–"],
  [amount(Number.NaN), "–"],
  [amount(-0), "0"],
  [amount(1_234.56, "WETH"), "1,235 WETH"],
  [amount("-12345.6"), "−12.35K"],
  [amount(5.9e-8), "5.9e-8"],
  [amount(1.157920892373162e59), "1.16e59"],
  [percent(0.0525), "5.25%"],
  [percent(-1e-9), "0.00%"],
  [percent(1e12), "100T%"],
  [signed(2), "+2"],
  [exact("-115792089237316195423570.000000000000000001"), "-115,792,089,237,316,195,423,570.000000000000000001"],
  [exact("-0.5"), "-0.5"],
  [dateTime("2025-02-05T14:00:00Z"), "5 Feb 2025, 14:00 UTC"],
  [dateTime(1), "1 Jan 1970, 00:00:01 UTC"],
  [duration(0), "0 seconds"],
  [duration(90.7), "1 minute 30 seconds"],
  [duration(2 * 86_400 + 5 * 3_600 + 59), "2 days 5 hours"],
  [duration(814.3 * 86_400), "814 days"],
])("%s", (shown, expected) => expect(shown).toBe(expected));
