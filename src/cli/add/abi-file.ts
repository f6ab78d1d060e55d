// Finds the ABIs in a file, in the forms that compilers, explorers and people save them.
import { attempt, isPlainObject } from "es-toolkit";
import { messageOf } from "../../core/errors.ts";
import { findAbisInScript } from "./script.ts";
import { parseSignatures, splitSignatures } from "./signatures.ts";

export interface NamedAbi {
  /** Such as `src/Vault.sol:Vault`. Empty if the file gives none. */
  name: string;
  entries: readonly unknown[];
  /** The address that an explorer gives as the implementation behind this proxy. */
  implementation?: string;
}

/** Keys that lead to a contract in a compiler's or an explorer's output, and are no part of its name. */
const WRAPPER_KEYS = ["contracts", "output", "result"];

/** What `solc --abi` prints for each contract. */
const SOLC_SECTION = /^=+ (.+) =+\s+Contract JSON ABI\s+(\[.*\])/gm;

/** `abi` is a list of entries or of signatures, or such a list as JSON text. */
function toEntries(abi: unknown): readonly unknown[] {
  if (typeof abi === "string") {
    // An explorer puts its message where the ABI would be.
    if (!abi.trimStart().startsWith("[")) throw new Error(`The explorer says: ${abi}`);
    return toEntries(JSON.parse(abi));
  }
  if (!Array.isArray(abi)) throw new Error("Its `abi` is not a list.");
  return abi.every((entry) => typeof entry === "string") ? parseSignatures(abi) : abi;
}

/** Compilers put an ABI five levels down, and their syntax trees go on for hundreds. */
const MAX_DEPTH = 20;

/** For whatever is not plain JSON, which is all that compilers write. */
const MAX_HANDWRITTEN_CHARACTERS = 5_000_000;

/** Every `abi` field, named by the keys that lead to it. */
function findAbiFields(json: unknown, path: readonly string[] = [], depth = 0): NamedAbi[] {
  if (depth > MAX_DEPTH) return [];
  if (Array.isArray(json)) return json.flatMap((item) => findAbiFields(item, path, depth + 1));
  if (!isPlainObject(json)) return [];
  const abi = json.abi ?? json.ABI;
  if (abi) {
    const name = json.ContractName || json.contractName || path.join(":");
    return [{ name, entries: toEntries(abi), implementation: json.Implementation || undefined }];
  }
  return Object.entries(json).flatMap(([key, value]) =>
    findAbiFields(value, WRAPPER_KEYS.includes(key) ? path : [...path, key], depth + 1),
  );
}

function findAbisInJson(json: unknown): NamedAbi[] {
  const found = findAbiFields(json);
  if (found.length > 0) return found;
  const { result, message, errors, contracts } = Object(json);
  if (Array.isArray(json) || typeof json === "string") return [{ name: "", entries: toEntries(json) }];
  if (Array.isArray(result) && result[0]?.type) return [{ name: "", entries: result }];
  if (typeof result === "string" && result) return [{ name: "", entries: toEntries(result) }];
  if (typeof message === "string" && message !== "OK") throw new Error(`The explorer says: ${message}`);

  const failure = Array.isArray(errors) && errors.find((error) => error?.severity === "error");
  if (failure) throw new Error(`The compiler says: ${failure.formattedMessage ?? failure.message}`);
  if (contracts) throw new Error("Its contracts have no `abi`. Have the compiler put that in its output.");
  throw new Error("Expected a list of ABI entries, or an artifact with an `abi` field.");
}

/** Undefined unless the text is JSON, in which comments and trailing commas are allowed. */
function parseJson(text: string): unknown {
  // Strings are matched too, and put back, so that nothing inside one is removed.
  const withoutComments = text.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g, "$1");
  try {
    return JSON.parse(withoutComments.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|,(?=\s*[\]}])/g, "$1"));
  } catch {
    return undefined;
  }
}

/** Throws an error that says why, if the text holds no ABI. */
export function findAbis(pasted: string): NamedAbi[] {
  const [notJson, plain] = attempt(() => JSON.parse(pasted));
  if (!notJson) return findAbisInJson(plain);
  if (pasted.length > MAX_HANDWRITTEN_CHARACTERS) {
    throw new Error(`Over ${MAX_HANDWRITTEN_CHARACTERS / 1e6} MB, it has to be plain JSON: ${messageOf(notJson)}`);
  }

  // Without the fence of a Markdown code block.
  const text = pasted.replace(/^```\w*\s*$/gm, "");
  const json = parseJson(text.trim());
  if (json !== undefined) return findAbisInJson(json);

  const sections = [...text.matchAll(SOLC_SECTION)];
  if (sections.length > 0) return sections.map(([, name = "", abi]) => ({ name, entries: toEntries(abi) }));

  const lines = splitSignatures(text);
  if (lines.length === 0) throw new Error("It is empty.");
  const isScript = /^\s*[[{]|=|\bexport\s/.test(lines.join("\n"));
  if (!isScript) return [{ name: "", entries: parseSignatures(lines) }];

  const abis = findAbisInScript(text);
  if (abis.length === 0) throw new Error("It has no list of ABI entries written out, and the file is not run.");
  return abis.map(({ name, abi }) => ({ name, entries: toEntries(abi) }));
}
