// The events of an ABI, and the names by which a config refers to them.
import { range, uniqBy } from "es-toolkit";
import { type Abi, type AbiEvent, type AbiParameter, toEventSignature } from "viem";
import { z } from "zod";
import { suggest } from "../../../core/nearest.ts";

/** Only the full names. With `uint` in its signature an event would get a selector that no log has. */
const BASE_TYPES = new Set([
  ...["address", "bool", "string", "function", "tuple", "bytes"],
  ...range(1, 33).flatMap((size) => [`bytes${size}`, `int${8 * size}`, `uint${8 * size}`]),
]);
const DIMENSIONS = /(\[([1-9]\d*)?\])+$/;

function isParameter(parameter: Partial<AbiParameter> | null): boolean {
  if (typeof parameter?.type !== "string" || !BASE_TYPES.has(parameter.type.replace(DIMENSIONS, ""))) return false;
  const { components } = parameter as { components?: AbiParameter[] };
  return !parameter.type.startsWith("tuple") || (Array.isArray(components) && components.every(isParameter));
}

export function isEvent(item: unknown): item is AbiEvent {
  const { type, name, inputs } = Object(item) as AbiEvent;
  return type === "event" && typeof name === "string" && Array.isArray(inputs) && inputs.every(isParameter);
}

export const abiSchema = z.custom<Abi>().superRefine((abi, context) => {
  if (!Array.isArray(abi)) {
    const isArtifact = Array.isArray(Object(abi).abi);
    context.addIssue(isArtifact ? "expected the artifact's `abi`, not all of it" : "expected an ABI, as an array");
    return;
  }
  const index = abi.findIndex((item) => typeof item === "string" || (item?.type === "event" && !isEvent(item)));
  if (index < 0) return;
  const isText = typeof abi[index] === "string";
  const message = isText
    ? "expected JSON: pass signatures through viem's parseAbi"
    : "expected Solidity's types by their full names, such as uint256";
  context.addIssue({ code: "custom", path: [index], message });
});

function formatParameter(parameter: AbiParameter & { indexed?: boolean }): string {
  const members = "components" in parameter ? `(${parameter.components.map(formatParameter).join(", ")})` : "";
  const type = parameter.type.replace(/^tuple/, () => members);
  return [type, parameter.indexed && "indexed", parameter.name].filter(Boolean).join(" ");
}

/** Such as `Transfer(address indexed from, address indexed to, uint256 value)`. */
export function fullSignature({ name, inputs }: AbiEvent): string {
  return `${name}(${inputs.map(formatParameter).join(", ")})`;
}

/** By name, or by full signature if the name is overloaded. Merged ABIs may list an event twice. */
export function eventsByName(abi: Abi): Map<string, AbiEvent> {
  const events = uniqBy(abi.filter(isEvent), fullSignature);
  const isOverloaded = (event: AbiEvent) => events.some((other) => other !== event && other.name === event.name);
  return new Map(events.map((event) => [isOverloaded(event) ? fullSignature(event) : event.name, event]));
}

const squeeze = (text: string): string => text.replace(/\s/g, "");

/** The event with that name or signature, and its name in `eventsByName`. Throws an error whose message is the fix. */
export function findEvent(abi: Abi, typed: string): [name: string, event: AbiEvent] {
  const events = [...eventsByName(abi)];
  const spellings = (event: AbiEvent) => [event.name, fullSignature(event), toEventSignature(event)].map(squeeze);
  const [found, ...others] = events.filter(([, event]) => spellings(event).includes(squeeze(typed)));
  if (found && others.length === 0) return found;
  if (found) {
    const choices = [found, ...others].map(([name]) => `"${name}"`);
    throw new Error(`the ABI has several such events, so write ${choices.join(" or ")}`);
  }
  const names = events.map(([name]) => name);
  throw new Error(`the ABI has no event ${typed}. ${suggest(typed, names)}`);
}

/** As in viem, arguments and the members of a tuple form an array unless each has a name of its own. */
export function areNamed(parameters: readonly AbiParameter[]): boolean {
  return new Set(parameters.map(({ name }) => name).filter(Boolean)).size === parameters.length;
}

/** Only the hash of such an argument is in the log. */
export function isHashed({ type, indexed }: AbiEvent["inputs"][number]): boolean {
  return indexed === true && /^(string|bytes|tuple)$|\]$/.test(type);
}
