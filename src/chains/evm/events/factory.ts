import type { AbiEvent, AbiParameter, Address } from "viem";
import { suggest } from "../../../core/nearest.ts";
import { areNamed, isHashed } from "./abi.ts";

/** The contracts that other contracts announce. */
export interface Factory<Event extends AbiEvent = AbiEvent> {
  /** The contracts that announce them, which may be the children of a further factory. */
  address: Address | readonly Address[] | Factory;
  event: Event;
  /** The argument that holds an address or an array of them, or several such. Within a tuple: `"pool.token"`. */
  parameter: AddressPath<Event["inputs"]> | readonly AddressPath<Event["inputs"]>[];
  /** The first block in which to look for children. By default the contract's `startBlock`. */
  startBlock?: number;
  /** The last such block. */
  endBlock?: number;
}

type AddressPath<Parameters extends readonly AbiParameter[]> = number extends Parameters["length"]
  ? string
  : {
      [Index in keyof Parameters]: PathWithin<
        Parameters[Index],
        Parameters[Index] extends { name: infer Name extends string } ? (Name extends "" ? Index : Name) : Index
      >;
    }[number];

type PathWithin<Parameter, Name> = Parameter extends { components: infer Members extends readonly AbiParameter[] }
  ? `${Name & string}.${AddressPath<Members> & string}`
  : Parameter extends { type: `address${string}` }
    ? Name
    : never;

/**
 * In place of a contract's address: every contract that an event announces, from the block that announces it.
 *
 * @example
 * const pairCreated = parseAbiItem("event PairCreated(address indexed a, address indexed b, address pair, uint256)");
 * const Pair = { abi: pairAbi, address: factory({ address: FACTORY, event: pairCreated, parameter: "pair" }) };
 */
export function factory<const Event extends AbiEvent>(options: Factory<Event>): Factory {
  return options as unknown as Factory;
}

/** Each path to an address: as a config writes it, and by the keys of the decoded arguments. */
function addressPaths(parameters: readonly AbiParameter[]): [written: string, keys: string][] {
  const named = areNamed(parameters);
  return parameters.flatMap((parameter, index): [string, string][] => {
    const name = parameter.name || String(index);
    const key = named ? name : String(index);
    if (isHashed(parameter)) return [];
    if (!("components" in parameter)) return parameter.type.startsWith("address") ? [[name, key]] : [];
    return addressPaths(parameter.components).map(([written, keys]) => [`${name}.${written}`, `${key}.${keys}`]);
  });
}

/** The path as `addressesAt` takes it. Throws an error whose message is the fix. */
export function resolveParameter(event: AbiEvent, parameter: string): string {
  const paths = new Map(addressPaths(event.inputs));
  const keys = paths.get(parameter);
  if (keys) return keys;
  throw new Error(`${event.name} has no address under that name. ${suggest(parameter, [...paths.keys()])}`);
}

/** The addresses at one of `Children.parameters`, in the arguments that `eventDecoder` gives for its event. */
export function addressesAt(event: AbiEvent, args: unknown, path: string): Address[] {
  let parameters: readonly AbiParameter[] = event.inputs;
  let values = [args];
  for (const key of path.split(".")) {
    const parameter = (parameters.find(({ name }) => name === key) ?? parameters[Number(key)]) as AbiParameter;
    const depth = parameter.type.split("[").length - 1;
    values = values.map((value) => (value as Record<string, unknown>)[key]).flat(depth);
    parameters = "components" in parameter ? parameter.components : [];
  }
  return values as Address[];
}
