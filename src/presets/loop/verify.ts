import { difference } from "es-toolkit";
import type { Address } from "viem";
import { checklistOf, describeRevert, NoValueError, type Probe } from "../../chains/evm/state/probe.ts";
import type { EvmSeries } from "../../chains/evm/state/series.ts";
import type { EvmSource } from "../../chains/evm/state/source.ts";
import { type Check, fail, note, type Remark, type Verifier } from "../../runtime/verify.ts";
import { isValue, scaled } from "../../sync/grid/reading.ts";
import type { Market, Registry, Vault } from "./registry.ts";
import { entitiesOf } from "./series.ts";

/** A price outside these means that `priceDecimals` is wrong. */
const MIN_PRICE = 1e-6;
const MAX_PRICE = 1e6;

function answers(
  subject: string,
  target: Address,
  [name, output]: [name: string, output: string],
  expected: unknown,
  remark = fail,
): Check<Probe> {
  return {
    subject,
    async run(probe) {
      const found = await probe.view(target, name, output);
      const [is, says] = [found, expected].map((value) => JSON.stringify(value));
      return is === says ? [] : [remark(`${name}() is ${is}, but the registry says ${says}`)];
    },
  };
}

/** For a function that a sound contract may lack. */
function ifPresent({ subject, run }: Check<Probe>): Check<Probe> {
  const excuse = (error: unknown): Remark[] => {
    if (error instanceof NoValueError) return [note(error.message)];
    throw error;
  };
  return { subject, run: (probe) => run(probe).catch(excuse) };
}

function tokenChecks(subject: string, { address, decimals, symbol }: Market["underlying"]): Check<Probe>[] {
  return [
    answers(subject, address, ["decimals", "uint8"], decimals),
    // Symbols only label the figures, and a registry may prefer a shorter one.
    ifPresent(answers(subject, address, ["symbol", "string"], symbol, note)),
  ];
}

function deployedAt(subject: string, { address, deployBlock }: Pick<Vault, "address" | "deployBlock">): Check<Probe> {
  return {
    subject,
    async run(probe) {
      const [then, before] = await Promise.all([
        probe.hasCode(address, deployBlock),
        deployBlock > 0 && probe.hasCode(address, deployBlock - 1),
      ]);
      if (!then) return [fail(`${address} has no code at its deploy block, ${deployBlock}`)];
      return before ? [fail(`${address} has code before its deploy block, ${deployBlock}`)] : [];
    },
  };
}

function creditManagers({ pool, vaults, flashLenders }: Market): Check<Probe> {
  const listed = [
    ...vaults.filter(({ creditManager }) => creditManager).map(({ address }) => address),
    ...flashLenders,
  ];
  return {
    subject: "pool",
    async run(probe) {
      const found = await probe.view<Address[]>(pool.address, "creditManagers", "address[]");
      return [
        ...difference(found, listed).map((extra) => `creditManagers() has ${extra}, which the registry does not list`),
        ...difference(listed, found).map((absent) => `creditManagers() lacks ${absent}, which the registry lists`),
      ].map(fail);
    },
  };
}

function price(subject: string, series: EvmSeries): Check<Probe> {
  return {
    subject,
    // An oracle that reverts is a fact about the market, and no fault of the registry.
    replaces: series.id,
    async run(probe) {
      const reading = await probe.read(series);
      if (reading.startsWith("reverted")) return [note(`spotPrice() ${describeRevert(reading)}`)];
      if (!isValue(reading)) return [fail(`spotPrice() gives no value: ${reading}`)];
      const value = scaled(reading, series.decimals);
      const plausible = Number(value) > MIN_PRICE && Number(value) < MAX_PRICE;
      return plausible ? [] : [fail(`spotPrice() is ${value} with ${series.decimals} decimals: check priceDecimals`)];
    },
  };
}

function marketChecks(market: Market, source: EvmSource): Check<Probe>[] {
  const { pool, underlying, staking, locker } = market;
  const prices = entitiesOf(market).vaults.map(({ series }) =>
    source.series.find(({ id }) => id === series.spot_price?.id),
  );
  return [
    answers("pool", pool.address, ["asset", "address"], underlying.address),
    creditManagers(market),
    deployedAt("pool", pool),
    ...tokenChecks("pool", pool),
    ...tokenChecks("underlying", underlying),
    ...(staking
      ? [
          answers("staking", staking.address, ["asset", "address"], pool.address),
          deployedAt("staking", staking),
          ...tokenChecks("staking", staking),
        ]
      : []),
    ...(locker
      ? [deployedAt("locker", locker), ifPresent(answers("locker", locker.address, ["token", "address"], pool.address))]
      : []),
    ...market.vaults.flatMap((vault, index) => {
      const subject = `vault ${vault.id}`;
      return [
        answers(subject, vault.address, ["token", "address"], vault.collateral.address),
        answers(subject, vault.address, ["pool", "address"], pool.address),
        price(subject, prices[index] as EvmSeries),
        deployedAt(subject, vault),
        ...tokenChecks(`${subject} collateral`, vault.collateral),
      ];
    }),
  ];
}

/** Compares the registry with the contracts. Chain ids are among the checks that every EVM source has. */
export function loopVerifier({ markets }: Registry, sources: readonly EvmSource[]): Verifier {
  return {
    checklists: (env, id) =>
      sources
        .filter((source) => source.id === id)
        .flatMap((source) =>
          markets
            .filter(({ chain }) => chain === id)
            .map((market) => checklistOf(source, source.rpcUrls(env), market.id, marketChecks(market, source))),
        ),
  };
}
