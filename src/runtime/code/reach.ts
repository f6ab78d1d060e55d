// The code on which a function's results depend: its own, whatever it names, and whatever sets or changes those.
// Where that is in doubt, more is taken.
import type { AnyNode } from "acorn";
import type { Mention, ModuleIndex, Part } from "./module-index.ts";
import { type Ancestors, encloses, isNode, memberName, type Reference } from "./references.ts";

/** A node of a part, with the nodes around it. */
interface Place extends Ancestors {
  part: Part;
}

export interface ReachOptions {
  /** The property under which the functions are handed to the library. Code beyond it has no say in what they are. */
  property: string;
  /** The library's own functions, by their text, with a label for each. Their code is left out. */
  library: ReadonlyMap<string, string>;
}

/** These fields of a syntax node say how the code was laid out, and nothing of what it does. */
const LAYOUT_FIELDS = new Set(["start", "end", "raw", "shorthand"]);

function closest(from: Ancestors | null, test: (at: Ancestors) => boolean): Ancestors | null {
  let at = from;
  while (at && !test(at)) at = at.above;
  return at;
}

/** The functions and methods of the module that have this very text. */
export function findFunctions(module: ModuleIndex, text: string): Place[] {
  const found: Place[] = [];
  for (let start = module.text.indexOf(text); start >= 0; start = module.text.indexOf(text, start + 1)) {
    for (const part of module.parts.filter((one) => one.start <= start && start < one.end)) {
      const span = { start: start - part.start, end: start - part.start + text.length };
      const search = (node: AnyNode, above: Ancestors | null): void => {
        if (!encloses(node, span)) return;
        if (encloses(span, node)) found.push({ part, node, above });
        else for (const child of Object.values(node).flat().filter(isNode)) search(child, { node, above });
      };
      search(module.syntax(part).node, null);
    }
  }
  return found;
}

export class Reach {
  /** The code that was reached, with no layout, comments or names of variables. */
  readonly pieces: string[] = [];
  /** The top-level names that it uses, in the order in which they were met. */
  readonly names = new Map<string, number>();
  /** The modules from which it imports. */
  readonly imports: string[] = [];
  /** It uses a variable of a function around it, so one text can stand for several different functions. */
  isClosure = false;
  readonly #module: ModuleIndex;
  readonly #options: ReachOptions;
  readonly #taken = new Set<AnyNode>();
  readonly #usersTaken = new Set<Part>();
  readonly #callersTaken = new Set<Part>();

  constructor(module: ModuleIndex, options: ReachOptions, start: Place) {
    this.#module = module;
    this.#options = options;
    this.#take(start);

    // All that is read is taken before the next name's writers.
    const [unread, unwritten] = [[] as string[], [] as string[]];
    for (let known = 0; ; ) {
      const added = [...this.names.keys()].slice(known);
      known += added.length;
      unread.push(...added);
      unwritten.push(...added);
      if (unread.length > 0) for (const name of unread.splice(0)) this.#takeDefinition(name);
      else if (unwritten.length > 0) this.#takeWriters(unwritten.shift() as string, new Set());
      else break;
    }
  }

  #libraryLabel(name: string | undefined): string | undefined {
    const [part] = this.#module.definitions.get(name ?? "") ?? [];
    const value = part && this.#module.syntax(part).value;
    if (!part || !value) return undefined;
    const { start, end } = this.#module.unnamed(value) ?? value;
    return this.#options.library.get(this.#module.text.slice(part.start + start, part.start + end));
  }

  #takeDefinition(name: string): void {
    for (const part of this.#module.definitions.get(name) ?? []) this.#takeWhole(part);
  }

  #takeWhole(part: Part): void {
    this.#take({ part, node: this.#module.syntax(part).node, above: null });
  }

  #take(place: Place): void {
    const { part, node } = place;
    if (this.#taken.has(node)) return;
    this.#taken.add(node);
    const syntax = this.#module.syntax(part);
    const references = syntax.references.filter((one) => encloses(node, one.node));
    const isDefinition = node === syntax.node && syntax.target !== undefined;
    if (part.from) this.imports.push(part.from);
    this.pieces.push(this.#serialize(isDefinition ? [syntax.target, syntax.value, part.from] : node, references));

    const outer = references.flatMap(({ scope }) => (scope && !encloses(node, scope.node) ? [scope.node] : []));
    if (outer.length > 0) this.#takeSurroundings(place, outer);
  }

  /** For code that uses the variables of a function around it, takes whatever gives those their values. */
  #takeSurroundings(place: Place, scopes: readonly AnyNode[]): void {
    this.isClosure = true;
    const { part } = place;
    const isHandedOver = closest(place, (at) => this.#isHandover(at)) !== null;
    // In `chains.map((chain) => …)`, the call says all that there is to say of `chain`.
    const mapping = closest(place, ({ node }) => {
      const isMap = node.type === "CallExpression" && /^(map|flatMap)$/.test(memberName(node.callee) ?? "");
      return isMap && scopes.every((scope) => scope !== node && encloses(node, scope));
    });
    if (mapping && (isHandedOver || closest(mapping, (at) => this.#isHandover(at)))) {
      this.#take({ part, ...mapping });
      return;
    }
    this.#takeWhole(part);
    this.#takeUsers(part, isHandedOver || this.#hasHandover(part));
  }

  #isHandover({ node }: Ancestors): boolean {
    return node.type === "Property" && node.key.type === "Identifier" && node.key.name === this.#options.property;
  }

  /** The part makes a whole source, so what is done with its result cannot change the functions. */
  #hasHandover(part: Part): boolean {
    return this.#module
      .syntax(part)
      .references.some(({ ancestors }) => closest(ancestors, (at) => this.#isHandover(at)));
  }

  /** Takes the code that uses the part, up to where its result is handed over, or only the calls if that is enough. */
  #takeUsers(part: Part, callsSuffice: boolean): void {
    if (this.#usersTaken.has(part)) return;
    this.#usersTaken.add(part);
    for (const mention of this.#mentionsOf(part)) {
      const { node, ancestors } = this.#reference(mention);
      const handover = closest(ancestors, (at) => this.#isHandover(at));
      const isCalled = ancestors?.node.type === "CallExpression" && ancestors.node.callee === node;
      // With the condition around it, if there is one, and any further call of its result.
      const endsHere = ({ above }: Ancestors) => !/^(Conditional|Logical|Call)Expression$/.test(above?.node.type ?? "");
      const enough = handover ?? (callsSuffice && isCalled ? closest(ancestors, endsHere) : null);
      if (enough) this.#take({ part: mention.part, ...enough });
      else {
        this.#takeWhole(mention.part);
        this.#takeUsers(mention.part, this.#hasHandover(mention.part));
      }
    }
  }

  /** Takes the code that assigns to a variable or may change its object, under that name or another. */
  #takeWriters(name: string, seen: Set<string>): void {
    if (seen.has(name)) return;
    seen.add(name);
    const { definitions, mentions } = this.#module;
    const parts = definitions.get(name) ?? [];
    const isFixed = parts.length > 0 && parts.every((part) => part.isPrimitive || this.#libraryLabel(part.madeBy));

    for (const mention of mentions.get(name) ?? []) {
      const { part, use, deferred, passedTo, inCall } = mention;
      const isSet = use === "assign" || use === "declare";
      const isEffect = part.defines.length === 0;
      if (!isSet && (isFixed || (parts.length === 0 && !this.#isOwnGlobal(name, mention)))) continue;

      const mayChange = use === "change" || definitions.get(passedTo ?? "")?.some((one) => one.changesArguments);
      if (!isSet && !mayChange) {
        if (isEffect && !deferred) this.#takeWhole(part);
        else if (!inCall) for (const alias of part.defines) this.#takeWriters(alias, seen);
      } else if (closest(this.#reference(mention).ancestors, ({ node }) => this.#taken.has(node))) {
        if (deferred) this.#takeStartup(part);
      } else {
        this.#takeWhole(part);
        if (deferred) this.#takeCallers(part);
      }
    }
  }

  /** Everybody calls the methods of `Object` and `Math`, so only a global that the module makes itself is followed. */
  #isOwnGlobal(name: string, { use }: Mention): boolean {
    return !(name in globalThis) || (use === "change" && !/^[A-Z][a-z]|^(JSON|URL|console|crypto|process)$/.test(name));
  }

  /** Takes every call that leads to a function which sets something up. */
  #takeCallers(part: Part): void {
    if (this.#callersTaken.has(part)) return;
    this.#callersTaken.add(part);
    for (const mention of this.#mentionsOf(part)) {
      this.#takeWhole(mention.part);
      if (mention.deferred || !mention.inCall) this.#takeCallers(mention.part);
    }
  }

  /**
   * For a function that was reached anyway and keeps some state, such as a library's cache: of all that call it, takes
   * only the statements that do so for its effect while the module loads.
   */
  #takeStartup(part: Part, seen = new Set([part])): void {
    for (const { part: caller, deferred } of this.#mentionsOf(part)) {
      if (caller.defines.length === 0 && !deferred) this.#takeWhole(caller);
      else if (deferred && !seen.has(caller)) this.#takeStartup(caller, seen.add(caller));
    }
  }

  #mentionsOf({ defines }: Part): Mention[] {
    return defines.flatMap((name) => this.#module.mentions.get(name) ?? []);
  }

  #reference({ part, index }: Mention): Reference {
    return this.#module.syntax(part).references[index] as Reference;
  }

  /** The syntax as JSON, in which each variable has a number for its name. */
  #serialize(syntax: unknown, references: readonly Reference[]): string {
    const module = this.#module;
    const byNode = new Map(references.map((one) => [one.node, one]));
    const locals = new Map<string, number>();
    const number = (known: Map<string, number>, key: string) => known.get(key) ?? known.set(key, known.size).size - 1;

    const variable = ({ name, scope, ancestors }: Reference): string => {
      if (scope) return `local ${number(locals, `${scope.node.start} ${scope.node.end} ${name}`)}`;
      const label = this.#libraryLabel(name);
      if (label) return `library ${label}`;
      if (name === "globalThis") number(this.names, (ancestors && memberName(ancestors.node)) ?? name);
      const index = number(this.names, name);
      const isGlobal = !module.definitions.has(name) && name in globalThis;
      return isGlobal ? `global ${name}` : `top ${index}`;
    };
    const isNaming = (node: AnyNode): boolean =>
      (node.type === "ExpressionStatement" && module.unnamed(node.expression) !== undefined) ||
      (node.type === "StaticBlock" && node.body.every(isNaming));

    return JSON.stringify(syntax, (field, value: unknown) => {
      if (LAYOUT_FIELDS.has(field)) return undefined;
      if (typeof value === "bigint") return String(value);
      if (Array.isArray(value)) return value.filter((item) => !isNode(item) || !isNaming(item));
      if (!isNode(value)) return value;
      const node = module.unnamed(value) ?? value;
      const reference = byNode.get(node);
      return reference && node.type === "Identifier" ? variable(reference) : node;
    });
  }
}
