import { evm } from "../../../src/chains/evm/state/source.ts";

const common = { id: "x", address: "0x00", decimals: 0 } as const;
const source = { id: "eth", chainId: 1, rpcUrlsVar: "URLS" };
const BALANCE = "function balanceOf(address, uint256) view returns (uint256)";
declare const computed: string;

evm({
  ...source,
  series: [
    { ...common, call: "function totalSupply() view returns (uint256)" },
    { ...common, call: BALANCE, args: ["0x01", 1n] },
    { ...common, call: BALANCE, args: ["0x01", 1] },
    { ...common, call: "balanceOf(address) view returns (uint256)", args: ["0x01"] },
    { ...common, call: "function f(uint256) public view virtual override returns (uint256);", args: [1] },
    { ...common, call: computed, args: [1, "anything"] },
    { id: "x", balance: "0x01", decimals: 18 },
    { ...common, slot: 3n, offset: 20, type: "int24" },
  ],
});

// @ts-expect-error The arguments are missing.
evm({ ...source, series: [{ ...common, call: BALANCE }] });
// @ts-expect-error One is missing.
evm({ ...source, series: [{ ...common, call: BALANCE, args: ["0x01"] }] });
// @ts-expect-error They are swapped.
evm({ ...source, series: [{ ...common, call: BALANCE, args: [1n, "0x01"] }] });
// @ts-expect-error The same, without the keyword.
evm({ ...source, series: [{ ...common, call: "f(address) view returns (uint256)", args: [1n] }] });
// @ts-expect-error This is no duration.
evm({ ...source, interval: "hourly", series: [{ ...common, call: computed }] });
const slot = { ...common, slot: 1 };
// @ts-expect-error Other kinds of series do not switch the check off.
evm({ ...source, series: [slot, { ...common, call: BALANCE, args: ["0x01"] }] });
