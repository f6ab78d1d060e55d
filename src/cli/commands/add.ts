import type { Address } from "viem";
import { z } from "zod";
import { addressSchema, withProbe } from "../../chains/evm/inspect.ts";
import { printAddition, writeAddition } from "../add/addition.ts";
import { refuseTakenIds } from "../add/duplicates.ts";
import { type AddFlags, chooseEvents, chooseViews, readAbiFlag, SAY_WHAT } from "../add/flags.ts";
import { addEvents, addPool, addViews, type Job, type Outcome } from "../add/jobs.ts";
import { chooseTarget } from "../add/target.ts";
import { UsageError } from "../errors.ts";
import { parseFlag } from "../flags.ts";
import { loadVariables } from "../local/variables.ts";
import { columns, print, printError, report } from "../output.ts";

const prefixSchema = z.string().regex(/^[a-z0-9][\w.:-]{0,47}$/i, "expected up to 48 letters, digits, dots, - and _");

/** Reads the files that the flags name, so that a fault in them is found before any node is asked. */
function chooseWork(flags: AddFlags): (job: Job) => Promise<Outcome> {
  if (flags.events) {
    const fromFile = readAbiFlag(flags);
    const events = chooseEvents(flags, fromFile?.events ?? []);
    return (job) => addEvents(job, events, fromFile?.name);
  }
  if (!isDescribed(flags)) return addPool;
  const views = chooseViews(flags);
  return (job) => addViews(job, views);
}

const isDescribed = ({ abi, contract, erc20, erc4626, events }: AddFlags): boolean =>
  Boolean(abi || contract || erc20 || erc4626 || events);

export async function add(text: string, given: AddFlags): Promise<void> {
  const address = parseFlag("The address", addressSchema, text) as Address;
  const flags = { ...given, name: parseFlag("--name", prefixSchema, given.name) };
  const work = chooseWork(flags);
  const variables = loadVariables();
  const target = await chooseTarget(flags, variables).catch((error: unknown) => {
    const isBare = error instanceof UsageError && !isDescribed(flags) && !flags.uniswap;
    throw isBare ? new UsageError(`${error.message}\n${SAY_WHAT}`) : error;
  });
  const { file, config, source, urls, rpcUrlsVar } = target;
  const writes = config !== undefined && !flags.print && !flags.json;
  const { addition, json, summary } = await withProbe(source, urls, variables, (probe) =>
    work({ address, flags, target, probe, writes }),
  );

  if (writes) refuseTakenIds(target, addition.ids);
  if (!writes) report(flags, json, () => printAddition(file, addition));
  else if (await writeAddition(file, config, addition)) {
    print(`Added to ${file}:\n${columns(summary.map((row) => ["", ...row]))}`);
    const sample = config.sources.find(({ isSample }) => isSample);
    if (sample) printError(`note: the sample source, "${sample.id}", is left out from now on. You can delete it.`);
  }
  if (!variables[rpcUrlsVar] && !flags.json) printError(`Set ${rpcUrlsVar} in .env.`);
}
