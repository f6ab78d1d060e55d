/** Events and views of any ABI, with values that fit their types and mean nothing. */
import {
  type AbiEvent,
  type AbiFunction,
  type AbiParameter,
  encodeAbiParameters,
  keccak256,
  toFunctionSelector,
} from "viem";
import { areNamed, isHashed } from "../../../chains/evm/events/abi.ts";
import { addressesAt } from "../../../chains/evm/events/factory.ts";
import { derive, randomHex, sequence } from "../../random.ts";
import { bare } from "../abi.ts";
import { addChild, type Place, randomChild } from "./contracts.ts";
import { holder, type LogContent, type MadeUpEvents } from "./spec.ts";

interface Dice {
  below(limit: number): number;
  address(): string;
}

function dice(random: () => number, newAddresses = false): Dice {
  const below = (limit: number): number => Math.floor(random() * limit);
  const newAddress = (): string => `0x${randomHex(below(2 ** 31), 12)}${randomHex(below(2 ** 31), 8)}`;
  return { below, address: newAddresses ? newAddress : () => holder(below(20)) };
}

function valuesOf(parameters: readonly AbiParameter[], roll: Dice): unknown[] {
  return parameters.map((parameter) => value(parameter, roll));
}

/** As a decoder gives them. */
function shaped(parameters: readonly AbiParameter[], values: unknown[]): unknown {
  return areNamed(parameters) ? Object.fromEntries(parameters.map(({ name }, at) => [name, values[at]])) : values;
}

function value(parameter: AbiParameter, roll: Dice): unknown {
  const { type, name = "" } = parameter;
  const [, element, length] = /^(.+)\[(\d*)\]$/.exec(type) ?? [];
  if (element) {
    return Array.from({ length: Number(length || 1 + roll.below(3)) }, () =>
      value({ ...parameter, type: element }, roll),
    );
  }
  if ("components" in parameter) return shaped(parameter.components, valuesOf(parameter.components, roll));
  if (type === "address") return roll.address();
  if (type === "bool") return roll.below(2) === 1;
  if (type === "string") return `simulated ${roll.below(100)}`;
  if (type.startsWith("bytes")) return `0x${randomHex(roll.below(20), 32).slice(0, 2 * Number(type.slice(5) || 8))}`;

  // Ids are few, so that events come back to the same ones.
  const isId = /^_?id$|Id$/.test(name) || ("indexed" in parameter && parameter.indexed);
  const bits = Number(/\d+/.exec(type)?.[0] ?? 256);
  const small = BigInt(1 + roll.below(isId ? 100 : Math.min(1e6, 2 ** (bits - 2))));
  return !isId && bits >= 96 ? small * 10n ** 15n : small;
}

export function madeUpLog({ event, emitters, topics, announces = [] }: MadeUpEvents): (place: Place) => LogContent[] {
  const { inputs }: AbiEvent = event;
  const unindexed = inputs.filter(({ indexed }) => !indexed);
  return (place) => {
    const roll = dice(place.random, announces.length > 0);
    const address = Array.isArray(emitters)
      ? emitters[roll.below(emitters.length)]
      : randomChild(place, emitters.childrenOf);
    if (address === undefined) return [];
    const values = valuesOf(inputs, roll);
    const own = inputs.flatMap((input, at) => {
      const encoded = input.indexed ? [encodeAbiParameters([input], [values[at]])] : [];
      return isHashed(input) ? encoded.map((bytes) => keccak256(bytes)) : encoded;
    });
    const all = [...(event.anonymous ? [] : [""]), ...own].map((topic, at) => {
      const allowed = topics[at];
      return allowed?.[roll.below(allowed.length)] ?? topic;
    });
    for (const { family, parameter } of announces) {
      for (const child of addressesAt(event, shaped(inputs, values), parameter)) addChild(place, family, child);
    }
    const data = encodeAbiParameters(
      unindexed,
      values.filter((_, at) => !inputs[at]?.indexed),
    );
    return [{ address, topics: all, data }];
  };
}

/** Gives the return data of a call, which never changes, or undefined if no function has its selector. */
export function madeUpViews(
  functions: readonly AbiFunction[],
): (address: string, calldata: string) => string | undefined {
  const outputsBySelector = new Map(functions.map((item) => [bare(toFunctionSelector(item)), item.outputs]));
  return (address, calldata) => {
    const outputs = outputsBySelector.get(calldata.slice(0, 8));
    const roll = dice(sequence(derive(0, address + calldata)));
    return outputs && bare(encodeAbiParameters(outputs, valuesOf(outputs, roll)));
  };
}
