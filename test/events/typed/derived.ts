import { type DerivedConfig, defineConfig, sharePriceApy } from "../../../src/index.ts";

const computed: DerivedConfig[] = ["a", "b"].map((id) => ({ id, inputs: { id }, value: ({ id }) => id }));

defineConfig({ sources: [], derived: computed });

defineConfig({
  sources: [],
  derived: [
    ...computed,
    ...["c"].map((id) => sharePriceApy({ id, sharePrice: "a", over: "7d" })),
    { id: "sum", inputs: { a: "a", b: { series: "b", ago: "1d" } }, value: ({ a, b }) => a + b, agg: "sum" },
  ],
});

defineConfig({ sources: [], derived: ["a"].map((id) => ({ id, inputs: { one: id }, value: ({ one }) => one })) });

defineConfig({
  sources: [],
  derived: [
    { id: "sum", inputs: { a: "a", b: "b" }, value: ({ a, b }) => a + b },
    // @ts-expect-error: there is no such input
    { id: "misspelt", inputs: { a: "a" }, value: ({ c }) => c },
    // @ts-expect-error: an input is a number
    { id: "bigint", inputs: { a: "a" }, value: ({ a }) => Number(a * 2n) },
  ],
});
